/*
 * decode_lines.c - reads line tables, each after three 32-bit words: the minor version, the first
 * line and its size. For each it prints one line of "END:LINE" ranges.
 */
#include <stdio.h>

#include "agent/python/lines.h"
#include "bpf/python_records.h"

int main(void)
{
	static uint8_t table[PYTHON_MAX_LINES_BYTES];
	uint32_t header[3];

	while (fread(header, sizeof(header), 1, stdin) == 1) {
		line_ranges ranges = {};

		if (header[2] > sizeof(table) || fread(table, 1, header[2], stdin) != header[2] ||
		    lines__decode(header[0], header[1], table, header[2], &ranges))
			return 1;
		vector__each(range, &ranges)
			printf("%u:%u ", range->end, range->line);
		putchar('\n');
		vector__free(&ranges);
	}
	return 0;
}
