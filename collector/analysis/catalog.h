/*
 * catalog.h - the strings, frames and stacks of many batches, each kept once, so that equal ones
 * have equal pointers. They live as long as the catalog. Functions return NULL when out of memory.
 */
#ifndef LOCKSTEP_CATALOG_H
#define LOCKSTEP_CATALOG_H

#include <stdbool.h>

#include "collector/analysis/table.h"
#include "common/options.h"
#include "common/wire.pb-c.h"

#define MARK_TRUNCATED "[truncated]"
#define MARK_RUNNABLE "[runnable]"

struct frame {
	/* The collapsed form: one printable line with no ';'. */
	const char *label;
	/* The same without the current line and the mark of a scanned frame. */
	const char *function;
	const char *name; /* as sent, or made from the library and the offset */
	const char *file; /* a Python source path, or a library, or "" */
	uint32_t line, first_line;
	Wire__FrameKind kind;
	uint32_t scanned;
};

struct stack {
	const struct frame *const *frames; /* root first, from MARK_TRUNCATED if it was cut */
	size_t depth;
	bool truncated;
};

/* How stacks are simplified on their way in. */
struct stack_view {
	bool python_only;   /* keeps Python frames and marks */
	bool group_unnamed; /* a run of unnamed frames in one library becomes one frame */
};

extern const struct option_row stack_view_rows[];

struct catalog {
	struct stack_view view;
	struct table strings, frames, stacks;
	struct table sent_frames, marks; /* of frame pointers, so that a label is made only once */

	const Wire__Batch *batch;
	const struct frame **batch_frames; /* what the batch's indexes have resolved to so far */
	const struct stack **batch_stacks;
	const char **batch_strings, **batch_threads;
	VECTOR(const struct frame *) scratch;
};

void catalog__init(struct catalog *catalog, struct stack_view view);
void catalog__clear(struct catalog *catalog);

const char *catalog__string(struct catalog *catalog, const char *text);
/* The text as one printable line with no ';'. */
const char *catalog__label(struct catalog *catalog, const char *text);
/* The stack with one more frame, such as a kernel's name, unless it already ends in that name. */
const struct stack *catalog__extend(struct catalog *catalog, const struct stack *stack,
				    const char *leaf);
/* The stack, or for an empty one a single mark that says why it is empty. */
const struct stack *catalog__nonempty(struct catalog *catalog, const struct stack *stack);

/* Makes the functions below read this batch. Returns 0 or -ENOMEM. */
int catalog__enter(struct catalog *catalog, const Wire__Batch *batch);
const struct stack *catalog__stack(struct catalog *catalog, uint32_t index);
/* Up to TABLE_KEYS_AT_ONCE stacks come sooner together. Returns 0 or -ENOMEM. */
int catalog__load_stacks(struct catalog *catalog, const uint32_t *indexes, size_t count);
/* The thread's label, or else its process's. */
const char *catalog__thread(struct catalog *catalog, uint32_t index);

/* A catalog numbers its frames from 0. */
uint32_t frame__number(const struct frame *frame);
/* The frame nearest to the leaf that is Python, or NULL. */
const struct frame *stack__python_leaf(const struct stack *stack);

#endif
