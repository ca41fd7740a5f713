/*
 * calls.h - host stacks as a tree, and how they follow from the nested ranges that torch.profiler
 * records. Equal stacks have equal pointers, and NULL is the empty one. One thread per tree.
 */
#ifndef LOCKSTEP_CALLS_H
#define LOCKSTEP_CALLS_H

#include <stdbool.h>

#include "collector/analysis/table.h"
#include "common/wire.pb-c.h"

#define CALL_MAX_DEPTH 512 /* deeper frames are left out */
#define CALL_MAX_NAME_BYTES 1024

struct call_site {
	const char *name;
	const char *file; /* "" unless it is Python */
	uint32_t line;
	bool python;
};

struct call {
	const struct call *parent;
	const struct call_site *site;
	uint32_t depth; /* from 1 */
};

struct call_tree {
	struct table sites, calls;
	bool failed; /* for lack of memory; results since then may be too short */
};

void call_tree__init(struct call_tree *tree);
void call_tree__clear(struct call_tree *tree);

/* `parent` and one more frame. With a `file`, it is a Python frame. */
const struct call *call_tree__add(struct call_tree *tree, const struct call *parent,
				  const char *name, const char *file, uint32_t line);
/* Likewise for a range's name. One of Python's may be like "dir/file.py(12): function". */
const struct call *call_tree__add_range(struct call_tree *tree, const struct call *parent,
					const char *name, bool python);
const struct call *call_tree__add_stack(struct call_tree *tree, const Wire__Batch *batch,
					uint32_t stack);

/*
 * A range on one thread. A call of depth 1 goes on top of the range around it. A deeper one is a
 * whole stack already.
 */
struct call_span {
	int64_t start_ns, end_ns;
	const struct call *call;
};

struct call_spans {
	struct call_span *items;
	size_t count, capacity;
};

typedef void (*call_visitor)(void *context, int64_t start_ns, int64_t end_ns,
			     const struct call *call);

/*
 * Sorts the spans, and visits each stretch of time that they cover, in order, with its whole
 * stack. A span ends those that it outlasts, as an annotation outlasts the __enter__ that opens it.
 */
void call_tree__sweep(struct call_tree *tree, struct call_spans *spans, call_visitor visit,
		      void *context);

#endif
