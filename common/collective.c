#include "common/collective.h"

#include <ctype.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "common/macros.h"

void collective__set_word(char word[static COLLECTIVE_WORD_BYTES], const char *text, size_t length)
{
	length = strnlen(text, MIN(length, COLLECTIVE_WORD_BYTES - 1));
	for (size_t i = 0; i < length; i++) {
		bool plain = isascii(text[i]) && (isalnum(text[i]) || strchr("./-", text[i]));

		word[i] = (char)(plain ? text[i] : '_');
	}
	word[length] = '\0';
}

void collective_detail__write(const struct collective_detail *detail,
			      char text[static COLLECTIVE_DETAIL_BYTES])
{
	snprintf(text, COLLECTIVE_DETAIL_BYTES,
		 "{\"backend\":\"%s\",\"communicator\":\"%s\",\"rank\":%d,\"size\":%u,\"peer\":%d,"
		 "\"type\":\"%s\",\"element_bytes\":%u,\"algorithm\":\"%s\"}",
		 detail->backend, detail->communicator, detail->rank, detail->size, detail->peer,
		 detail->type, detail->element_bytes, detail->algorithm);
}

static void read_word(const json_t *object, const char *key, char *word)
{
	collective__set_word(word, json_string_value(json_object_get(object, key)) ?: "", SIZE_MAX);
}

static int32_t read_number(const json_t *object, const char *key, int32_t unknown)
{
	const json_t *member = json_object_get(object, key);
	json_int_t value = json_is_integer(member) ? json_integer_value(member) : -1;

	return value >= 0 && value <= INT32_MAX ? (int32_t)value : unknown;
}

struct collective_detail collective_detail__read(const char *text)
{
	json_t *object = json_loads(text, 0, NULL);
	struct collective_detail detail = {
		.rank = read_number(object, "rank", -1),
		.peer = read_number(object, "peer", -1),
		.size = read_number(object, "size", 0),
		.element_bytes = read_number(object, "element_bytes", 0),
	};

	read_word(object, "backend", detail.backend);
	read_word(object, "communicator", detail.communicator);
	read_word(object, "type", detail.type);
	read_word(object, "algorithm", detail.algorithm);
	json_decref(object);
	return detail;
}

bool collective__is_pairwise(const char *operation)
{
	return !strncmp(operation, "Send", 4) || !strcmp(operation, "Recv");
}

bool collective__is_kernel(const char *name)
{
	name += strncmp(name, "void ", 5) ? 0 : 5;
	return !strncmp(name, "nccl", 4) || !strncmp(name, "rccl", 4);
}

struct collective_volume collective__volume(const char *operation, uint32_t size, double bytes)
{
	/* The count of these is one rank's share of the input, of the output or of both. */
	static const struct {
		const char *operation;
		bool in, out;
	} shared[] = {
		{ "AllGather", false, true },     { "Gather", false, true },
		{ "ReduceScatter", true, false }, { "Scatter", true, false },
		{ "AlltoAll", true, true },
	};
	struct collective_volume volume = { bytes, bytes, bytes, bytes };
	double to_others = size ? (double)(size - 1) / size : 0;

	if (!strcmp(operation, "AllReduce"))
		volume.bus_bytes = 2 * to_others * bytes;
	else if (!strcmp(operation, "Group"))
		volume.bus_bytes = 0; /* of unlike operations */
	for (size_t i = 0; i < ARRAY_SIZE(shared); i++) {
		if (strcmp(operation, shared[i].operation) != 0)
			continue;
		volume.bytes = bytes * size;
		volume.bus_bytes = volume.bytes * to_others;
		volume.in_bytes = shared[i].in ? volume.bytes : bytes;
		volume.out_bytes = shared[i].out ? volume.bytes : bytes;
	}
	return volume;
}
