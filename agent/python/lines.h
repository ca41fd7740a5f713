/* lines.h - decodes a code object's line table, in the three formats that CPython has had. */
#ifndef LOCKSTEP_PYTHON_LINES_H
#define LOCKSTEP_PYTHON_LINES_H

#include <stdint.h>

#include "common/vector.h"

struct frame;

/* The instructions from where the range before ends. */
struct line_range {
	uint32_t end; /* in bytes of bytecode */
	uint32_t line;
	const struct frame *frame; /* for the owner's use; NULL at first */
};

typedef VECTOR(struct line_range) line_ranges;

/*
 * Appends the ranges to an empty vector. Any bytes will do. An instruction with no line of its own
 * gets that of the one before. The last range reaches UINT32_MAX, and has line 0 if it lies past
 * the end of the table. Returns 0 or -ENOMEM.
 */
int lines__decode(unsigned minor_version, uint32_t first_line, const uint8_t *table, size_t bytes,
		  line_ranges *out);

struct line_range *lines__find(const line_ranges *ranges, uint32_t position);

#endif
