#include "common/unpack.h"

#include <endian.h>
#include <stdbool.h>
#include <string.h>

#include "common/macros.h"

#define MORE 0x80 /* in a byte of a varint */
#define FIRST_CAPACITY 4

struct input {
	const uint8_t *at, *end;
};

/* One field as it is on the wire. */
struct item {
	uint32_t id;
	ProtobufCWireType wire_type;
	uint64_t number;
	struct input content; /* with a length prefix */
};

static inline bool read_varint(struct input *in, unsigned int max_bits, uint64_t *out)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < max_bits && in->at < in->end; shift += 7) {
		uint8_t byte = *in->at++;

		value |= (uint64_t)(byte & ~MORE) << shift;
		if (!(byte & MORE)) {
			*out = value;
			return true;
		}
	}
	return false;
}

static inline bool read_item(struct input *in, struct item *item)
{
	uint64_t tag;

	if (!read_varint(in, 28, &tag) || tag < 8)
		return false;
	item->id = (uint32_t)(tag >> 3);
	item->wire_type = (ProtobufCWireType)(tag & 7);
	switch (item->wire_type) {
	case PROTOBUF_C_WIRE_TYPE_VARINT:
		return read_varint(in, 64, &item->number);
	case PROTOBUF_C_WIRE_TYPE_64BIT:
		if ((size_t)(in->end - in->at) < sizeof(item->number))
			return false;
		memcpy(&item->number, in->at, sizeof(item->number));
		item->number = le64toh(item->number);
		in->at += sizeof(item->number);
		return true;
	case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
		if (!read_varint(in, 28, &item->number) ||
		    item->number > (size_t)(in->end - in->at))
			return false;
		item->content = (struct input){ in->at, in->at + item->number };
		in->at = item->content.end;
		return true;
	default:
		return false;
	}
}

static inline bool set_number(ProtobufCType type, const struct item *item, void *member)
{
	bool is_varint = item->wire_type == PROTOBUF_C_WIRE_TYPE_VARINT;
	uint64_t wide = item->number;
	uint32_t narrow = (uint32_t)wide;

	switch (type) {
	case PROTOBUF_C_TYPE_UINT32:
	case PROTOBUF_C_TYPE_ENUM:
		*(uint32_t *)member = narrow;
		return is_varint;
	case PROTOBUF_C_TYPE_SINT32:
		*(uint32_t *)member = narrow >> 1 ^ -(narrow & 1);
		return is_varint;
	case PROTOBUF_C_TYPE_BOOL:
		*(protobuf_c_boolean *)member = (protobuf_c_boolean)narrow;
		return is_varint && wide == 1;
	case PROTOBUF_C_TYPE_UINT64:
		*(uint64_t *)member = wide;
		return is_varint;
	case PROTOBUF_C_TYPE_SINT64:
		*(uint64_t *)member = wide >> 1 ^ -(wide & 1);
		return is_varint;
	case PROTOBUF_C_TYPE_FIXED64:
	case PROTOBUF_C_TYPE_DOUBLE:
		memcpy(member, &wide, sizeof(wide));
		return item->wire_type == PROTOBUF_C_WIRE_TYPE_64BIT;
	default:
		return false;
	}
}

/* Stacks are most of a profile. Their numbers' lengths are random, so no branch depends on them. */
static bool read_narrow_numbers(struct input in, uint32_t *numbers, size_t *count)
{
	uint32_t value = 0, shift = 0, overlong = 0;
	size_t used = 0;

	for (; in.at < in.end; in.at++) {
		uint32_t goes_on = -(uint32_t)(*in.at >> 7);

		value |= (uint32_t)(*in.at & ~MORE) << (shift & 31);
		numbers[used] = value;
		used += 1 + (size_t)(int32_t)goes_on;
		value &= goes_on;
		shift = (shift + 7) & goes_on;
		overlong |= shift;
	}
	*count = used;
	return !shift && overlong < 32;
}

static bool set_packed(ProtobufCType type, const struct item *item, void **member, size_t *count,
		       struct arena *arena)
{
	bool narrow = type == PROTOBUF_C_TYPE_UINT32;
	struct input in = item->content;

	if (*count || item->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || !item->number ||
	    (!narrow && type != PROTOBUF_C_TYPE_UINT64))
		return false;
	*member = arena__take(arena, item->number * (narrow ? sizeof(uint32_t) : sizeof(uint64_t)));
	if (!*member || narrow)
		return *member && read_narrow_numbers(in, *member, count);
	while (in.at < in.end)
		if (!read_varint(&in, 64, (uint64_t *)*member + (*count)++))
			return false;
	return true;
}

/* A list's capacity is the power of two that its count has reached. */
static inline void **append(void ***list, size_t *count, struct arena *arena)
{
	if (!*count || (*count >= FIRST_CAPACITY && !(*count & (*count - 1)))) {
		void **larger =
			arena__take(arena, MAX(2 * *count, FIRST_CAPACITY) * sizeof(void *));

		if (!larger)
			return NULL;
		if (*count)
			memcpy(larger, *list, *count * sizeof(void *));
		*list = larger;
	}
	return *list + (*count)++;
}

static char *copy_text(const struct item *item, struct arena *arena)
{
	char *text = arena__take(arena, item->number + 1);

	if (text)
		*(char *)mempcpy(text, item->content.at, item->number) = '\0';
	return text;
}

static void *read_message(const ProtobufCMessageDescriptor *type, struct input in,
			  struct arena *arena);

static inline bool set_field(const ProtobufCFieldDescriptor *field, const struct item *item,
			     char *message, struct arena *arena)
{
	bool repeats = field->label == PROTOBUF_C_LABEL_REPEATED;
	bool is_text = field->type == PROTOBUF_C_TYPE_STRING;
	size_t *count = (size_t *)(message + field->quantifier_offset);
	void *member = message + field->offset;

	if (!repeats && field->quantifier_offset) /* it is one of several, or has a flag */
		return false;
	if (!is_text && field->type != PROTOBUF_C_TYPE_MESSAGE)
		return repeats ? set_packed(field->type, item, member, count, arena)
			       : set_number(field->type, item, member);
	/* A message that comes twice has to be merged. */
	if (item->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ||
	    (!repeats && !is_text && *(void **)member))
		return false;
	member = repeats ? append(member, count, arena) : member;
	if (!member)
		return false;
	*(void **)member = is_text ? copy_text(item, arena)
				   : read_message(field->descriptor, item->content, arena);
	return *(void **)member;
}

static void *read_message(const ProtobufCMessageDescriptor *type, struct input in,
			  struct arena *arena)
{
	void *message = arena__take(arena, type->sizeof_message);
	struct item item = { 0 };

	if (!message)
		return NULL;
	type->message_init(message);
	while (in.at < in.end) {
		const ProtobufCFieldDescriptor *field;

		if (!read_item(&in, &item))
			return NULL;
		if (item.id <= type->n_fields && type->fields[item.id - 1].id == item.id)
			field = &type->fields[item.id - 1];
		else
			field = protobuf_c_message_descriptor_get_field(type, item.id);
		if (field && !set_field(field, &item, message, arena))
			return NULL;
	}
	return message;
}

static void *take(void *arena, size_t bytes)
{
	return arena__take(arena, bytes);
}

static void leave(UNUSED void *arena, UNUSED void *taken)
{
}

void *protobuf__unpack(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t bytes,
		       struct arena *arena)
{
	ProtobufCAllocator allocator = { take, leave, arena };
	void *message = read_message(type, (struct input){ data, data + bytes }, arena);

	return message ?: protobuf_c_message_unpack(type, &allocator, bytes, data);
}
