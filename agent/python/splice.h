/* splice.h - merges a thread's Python frames into its native ones. */
#ifndef LOCKSTEP_PYTHON_SPLICE_H
#define LOCKSTEP_PYTHON_SPLICE_H

#include "agent/python/interpreter.h"
#include "agent/stacks/unwind.h"

struct splice {
	struct interpreter *interpreter;
	uint64_t bias; /* of the interpreter in this process */

	/* Both are leaf first. */
	const struct native_frame *native;
	size_t native_count;
	const struct python_frame *python;
	size_t python_count; /* at most PYTHON_MAX_FRAMES */

	const struct frame *const *named; /* for each Python frame; NULL leaves it out */
	const struct frame *gil_mark, *gc_mark;
	uint32_t flags; /* enum python_stack_flags */
	bool truncated; /* in: the native frames miss their root; out: the result does */
};

/* Returns the number of frames written to `out`, leaf first. */
size_t splice__merge(struct splice *splice, const struct frame **out, size_t capacity);
/* The number of native frames that are calls of the eval loop. */
size_t splice__count_evals(const struct splice *splice);

#endif
