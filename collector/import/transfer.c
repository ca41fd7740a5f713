#include "collector/import/transfer.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

#include "common/macros.h"

#define MOST_ELEMENTS (1LL << 48)

/* Finds the operation in any spelling: "_allgather_base", "nccl:all_gather", "AllGather". */
static const char *find_operation(const char *text)
{
	static const char *const operations[] = {
		"AllReduce", "AllGather", "ReduceScatter", "AlltoAll", "Broadcast", "Barrier",
		"SendRecv",  "Send",      "Recv",          "Reduce",   "Gather",    "Scatter",
	};
	char letters[128];
	size_t length = 0;

	for (; text && *text && *text != '(' && length + 1 < sizeof(letters); text++)
		if (isalpha((unsigned char)*text))
			letters[length++] = *text;
	letters[length] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		if (strcasestr(letters, operations[i]))
			return operations[i];
	return NULL;
}

static void set_type(struct collective_detail *detail, const char *name)
{
	static const struct {
		const char *name, *in_cpp;
		uint32_t bytes;
	} types[] = {
		{ "Float", "float", 4 },
		{ "BFloat16", "c10::BFloat16", 2 },
		{ "Half", "c10::Half", 2 },
		{ "Double", "double", 8 },
		{ "Long", "long int", 8 },
		{ "Long", "long", 8 },
		{ "Int", "int", 4 },
		{ "Short", "short int", 2 },
		{ "Char", "signed char", 1 },
		{ "Byte", "unsigned char", 1 },
		{ "Bool", "bool", 1 },
		{ "Float8_e4m3fn", "c10::Float8_e4m3fn", 1 },
		{ "Float8_e5m2", "c10::Float8_e5m2", 1 },
	};

	for (size_t i = 0; name && !detail->element_bytes && i < ARRAY_SIZE(types); i++) {
		if (!strcmp(name, types[i].name) || !strcmp(name, types[i].in_cpp)) {
			collective__set_word(detail->type, types[i].name, SIZE_MAX);
			detail->element_bytes = types[i].bytes;
		}
	}
}

static int64_t number(const json_t *args, const char *key, int64_t most)
{
	const json_t *value = json_object_get(args, key);

	if (!json_is_integer(value) || json_integer_value(value) > most)
		return -1;
	return MAX(json_integer_value(value), -1);
}

static uint64_t count_elements(const json_t *args)
{
	json_t *shape = json_array_get(json_object_get(args, "Input Dims"), 0), *extent;
	int64_t count = number(args, "In msg nelems", MOST_ELEMENTS);
	size_t i;

	if (count >= 0 || !json_is_array(shape))
		return (uint64_t)MAX(count, 0);
	count = 1;
	json_array_foreach(shape, i, extent)
		if (__builtin_mul_overflow(count, json_integer_value(extent), &count) ||
		    count < 0 || count > MOST_ELEMENTS)
			return 0;
	return (uint64_t)count;
}

struct transfer transfer__begin(const char *backend, uint32_t size)
{
	struct transfer transfer = { .sequence = COLLECTIVE_NO_SEQUENCE,
				     .detail = { .rank = -1, .peer = -1, .size = size } };

	collective__set_word(transfer.detail.backend, backend, SIZE_MAX);
	return transfer;
}

void transfer__learn(struct transfer *transfer, const char *name, const char *detail)
{
	json_t *event = json_loads(detail, 0, NULL), *args = json_object_get(event, "args");
	const char *group = json_string_value(json_object_get(args, "Process Group Name"));
	struct collective_detail *known = &transfer->detail;

	if (!transfer->operation)
		transfer->operation =
			find_operation(json_string_value(json_object_get(args, "Collective name")))
				?: find_operation(name);
	if (transfer->sequence < 0 && !collective__is_pairwise(transfer->operation ?: ""))
		transfer->sequence = number(args, "Seq", INT64_MAX);
	if (group)
		collective__set_word(known->communicator, group, SIZE_MAX);
	if (number(args, "Group size", INT32_MAX) > 0)
		known->size = (uint32_t)number(args, "Group size", INT32_MAX);
	if (known->peer < 0)
		known->peer = (int32_t)MAX(number(args, "Dst Rank", INT32_MAX),
					   number(args, "Src Rank", INT32_MAX));
	set_type(known, json_string_value(json_object_get(args, "dtype")));
	set_type(known, json_string_value(json_array_get(json_object_get(args, "Input type"), 0)));
	transfer->in_elements = transfer->in_elements ?: count_elements(args);
	json_decref(event);
}

uint64_t transfer__bytes(const struct transfer *transfer)
{
	uint64_t bytes = transfer->in_elements * transfer->detail.element_bytes;
	double shares = collective__volume(transfer->operation, transfer->detail.size, 1).in_bytes;

	return shares > 1 ? bytes / (uint64_t)shares : bytes;
}
