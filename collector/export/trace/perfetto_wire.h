/*
 * perfetto_wire.h - the fields of Perfetto's protobuf messages that lockstep writes, and their
 * encoding. The numbers are Perfetto's; the names are ours. Events are encoded as their arguments
 * arrive, which generated code cannot do.
 */
#ifndef LOCKSTEP_PERFETTO_WIRE_H
#define LOCKSTEP_PERFETTO_WIRE_H

#include <endian.h>

#include "collector/export/bytes.h"

enum {
	TRACE_PACKET = 1,

	PACKET_TIME = 8,
	PACKET_SEQUENCE = 10,
	PACKET_EVENT = 11,
	PACKET_INTERNED = 12,
	PACKET_FLAGS = 13,
	PACKET_TRACK = 60,

	TRACK_UUID = 1,
	TRACK_NAME = 2,
	TRACK_PROCESS = 3,
	TRACK_PARENT = 5,
	TRACK_COUNTER = 8,

	PROCESS_PID = 1,
	PROCESS_NAME = 6,
	PROCESS_LABEL = 8,

	EVENT_CATEGORY_ID = 3,
	EVENT_ARGUMENT = 4,
	EVENT_TYPE = 9,
	EVENT_NAME_ID = 10,
	EVENT_TRACK = 11,
	EVENT_CATEGORY = 22,
	EVENT_NAME = 23,
	EVENT_COUNTER_VALUE = 44,
	EVENT_FLOW = 47,

	ARGUMENT_NAME_ID = 1,
	ARGUMENT_BOOLEAN = 2,
	ARGUMENT_UNSIGNED = 3,
	ARGUMENT_SIGNED = 4,
	ARGUMENT_REAL = 5,
	ARGUMENT_TEXT = 6,
	ARGUMENT_JSON = 9,
	ARGUMENT_NAME = 10,
	ARGUMENT_TEXT_ID = 17,

	INTERNED_CATEGORY = 1,
	INTERNED_EVENT_NAME = 2,
	INTERNED_ARGUMENT_NAME = 3,
	INTERNED_ARGUMENT_TEXT = 29,

	ENTRY_ID = 1,
	ENTRY_TEXT = 2,
};

enum perfetto_event_type {
	TYPE_BEGIN = 1,
	TYPE_END,
	TYPE_INSTANT,
	TYPE_COUNTER
};

#define FLAG_STATE_CLEARED 1
#define LONGEST_VARINT 10

static inline size_t protobuf__encode(char *out, uint64_t value)
{
	size_t count = 0;

	for (; value >= 0x80; value >>= 7)
		out[count++] = (char)(value | 0x80);
	out[count++] = (char)value;
	return count;
}

static inline void protobuf__varint(struct bytes *out, uint64_t value)
{
	char *room = bytes__room(out, LONGEST_VARINT);

	if (room)
		out->count += protobuf__encode(room, value);
}

static inline void protobuf__number(struct bytes *out, uint32_t field, uint64_t value)
{
	protobuf__varint(out, field << 3);
	protobuf__varint(out, value);
}

static inline void protobuf__fixed(struct bytes *out, uint32_t field, uint64_t value)
{
	value = htole64(value);
	protobuf__varint(out, field << 3 | 1);
	bytes__add(out, &value, sizeof(value));
}

static inline void protobuf__real(struct bytes *out, uint32_t field, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	protobuf__fixed(out, field, bits);
}

static inline void protobuf__bytes(struct bytes *out, uint32_t field, const void *data,
				   size_t count)
{
	protobuf__varint(out, field << 3 | 2);
	protobuf__varint(out, count);
	bytes__add(out, data, count);
}

static inline void protobuf__text(struct bytes *out, uint32_t field, const char *text)
{
	protobuf__bytes(out, field, text, strlen(text));
}

/* Begins a nested message. Returns what protobuf__close() needs. */
static inline size_t protobuf__open(struct bytes *out, uint32_t field)
{
	protobuf__varint(out, field << 3 | 2);
	protobuf__varint(out, 0);
	return out->count;
}

static inline void protobuf__close(struct bytes *out, size_t start)
{
	size_t length = out->count - start, extra;
	char encoded[LONGEST_VARINT];

	if (out->failed || !bytes__room(out, LONGEST_VARINT))
		return;
	extra = protobuf__encode(encoded, length) - 1;
	if (extra)
		memmove(out->data + start + extra, out->data + start, length);
	memcpy(out->data + start - 1, encoded, extra + 1);
	out->count += extra;
}

#endif
