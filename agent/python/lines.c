#include "agent/python/lines.h"

#include <stdbool.h>

#include "bpf/python_records.h"

/* The forms of an entry from 3.11 on. Those below FORM_ONE_LINE stay on their line. */
enum {
	FORM_ONE_LINE = 10,
	FORM_NO_COLUMNS = 13,
	FORM_LONG = 14,
	FORM_NO_LOCATION = 15
};
#define ENTRY_START 0x80
#define NO_LINE_DELTA (-128)

struct decoder {
	const uint8_t *at, *end;
	uint32_t position;
	uint32_t line, shown_line;
	line_ranges *out;
};

static int add_range(struct decoder *decoder, uint32_t bytes, bool has_line)
{
	line_ranges *out = decoder->out;

	if (!bytes)
		return 0;
	if (has_line && (int32_t)decoder->line > 0)
		decoder->shown_line = decoder->line;
	decoder->position += bytes;
	if (out->count && out->items[out->count - 1].line == decoder->shown_line) {
		out->items[out->count - 1].end = decoder->position;
		return 0;
	}
	return vector__push(out,
			    (struct line_range){ decoder->position, decoder->shown_line, NULL });
}

/* 3.9: pairs of a length, and the change of line after it. */
static int decode_3_9(struct decoder *decoder)
{
	int err = 0;

	for (; !err && decoder->end - decoder->at >= 2; decoder->at += 2) {
		err = add_range(decoder, decoder->at[0], true);
		decoder->line += (int8_t)decoder->at[1];
	}
	return err;
}

/* 3.10: pairs of a length, and the change of line before it. */
static int decode_3_10(struct decoder *decoder)
{
	int err = 0;

	for (; !err && decoder->end - decoder->at >= 2; decoder->at += 2) {
		bool has_line = (int8_t)decoder->at[1] != NO_LINE_DELTA;

		if (has_line)
			decoder->line += (int8_t)decoder->at[1];
		err = add_range(decoder, decoder->at[0], has_line);
	}
	return err;
}

static uint32_t read_line_delta(struct decoder *decoder)
{
	uint32_t value = 0;

	for (unsigned shift = 0; shift < 32 && decoder->at < decoder->end; shift += 6) {
		uint8_t byte = *decoder->at++;

		value |= (uint32_t)(byte & 0x3f) << shift;
		if (!(byte & 0x40))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

/* 3.11 and later: entries whose first byte has a form and a length. Columns are skipped. */
static int decode_3_11(struct decoder *decoder)
{
	int err = 0;

	while (!err && decoder->at < decoder->end) {
		uint8_t first = *decoder->at++;
		unsigned form = first >> 3 & 15;

		if (!(first & ENTRY_START))
			continue;
		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			decoder->line += read_line_delta(decoder);
		else if (form >= FORM_ONE_LINE && form != FORM_NO_LOCATION)
			decoder->line += form - FORM_ONE_LINE;
		err = add_range(decoder, ((first & 7) + 1) * 2, form != FORM_NO_LOCATION);
	}
	return err;
}

int lines__decode(unsigned minor_version, uint32_t first_line, const uint8_t *table, size_t bytes,
		  line_ranges *out)
{
	struct decoder decoder = {
		.at = table,
		.end = table + bytes,
		.line = first_line,
		.shown_line = first_line,
		.out = out,
	};
	int err = minor_version == 9    ? decode_3_9(&decoder)
		  : minor_version == 10 ? decode_3_10(&decoder)
					: decode_3_11(&decoder);
	/* Only 3.9 leaves the last line's length unsaid. */
	bool open_ended = minor_version == 9 && bytes < PYTHON_MAX_LINES_BYTES;

	if (err)
		return err;
	return vector__push(out,
			    (struct line_range){ UINT32_MAX, open_ended ? decoder.line : 0, NULL });
}

struct line_range *lines__find(const line_ranges *ranges, uint32_t position)
{
	size_t low = 0, high = ranges->count - 1;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (position < ranges->items[middle].end)
			high = middle;
		else
			low = middle + 1;
	}
	return &ranges->items[low];
}
