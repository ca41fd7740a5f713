/*
 * One call of the eval loop runs a group of Python frames, which ends in an entry frame. From 3.11
 * the walker gives an address in that call's C frame, which places the group exactly. Before that,
 * each call runs one frame, and they are paired off by counting.
 */
#include "agent/python/splice.h"

#include <string.h>

#include "common/macros.h"

#define NONE SIZE_MAX

struct output {
	const struct frame **frames;
	size_t count, capacity;
	bool overflowed;
};

static void put(struct output *out, const struct frame *frame)
{
	if (!frame)
		return;
	if (out->count < out->capacity)
		out->frames[out->count++] = frame;
	else
		out->overflowed = true;
}

static bool in_interpreter(const struct splice *splice, size_t index)
{
	return splice->native[index].object == splice->interpreter->object;
}

static bool is_eval(const struct splice *splice, size_t index)
{
	uint64_t function = splice->native[index].function - splice->bias;

	return in_interpreter(splice, index) && splice->native[index].function &&
	       (function == splice->interpreter->eval ||
		function == splice->interpreter->cold_eval);
}

size_t splice__count_evals(const struct splice *splice)
{
	size_t count = 0;

	for (size_t i = 0; i < splice->native_count; i++)
		count += is_eval(splice, i);
	return count;
}

/* The last Python frame of the group that `first` starts. */
static size_t group_end(const struct splice *splice, size_t first)
{
	while (first + 1 < splice->python_count &&
	       !(splice->python[first].position & PYTHON_FRAME_ENTRY))
		first++;
	return first;
}

/* The native frame from `from` on that runs the group, or NONE. */
static size_t find_host(const struct splice *splice, uint32_t anchor, size_t from)
{
	for (size_t i = from; i < splice->native_count; i++) {
		const struct native_frame *native = &splice->native[i];

		if (anchor ? native->cfa &&
				     (uint32_t)(anchor - native->sp) < native->cfa - native->sp
			   : is_eval(splice, i))
			return i;
	}
	return NONE;
}

/*
 * The innermost call of the eval loop has no frame while it starts or ends. Counting from the root
 * allows for that: this returns the first native frame that may be paired off.
 */
static size_t skip_idle_evals(const struct splice *splice)
{
	size_t evals, i = 0;

	if (splice->interpreter->runtime.layout.minor_version >= 11 || splice->truncated ||
	    splice->flags & (PYTHON_STACK_CUT | PYTHON_STACK_DAMAGED))
		return 0;
	for (evals = splice__count_evals(splice); evals > splice->python_count; i++)
		evals -= is_eval(splice, i);
	return i;
}

static bool is_named(const struct splice *splice, size_t index, const char *part)
{
	const char *name = splice->native[index].frame->name;

	return name && strstr(name, part);
}

/* CPython's only condition variables are the GIL's, except in builds that make locks of them. */
static size_t find_gil_wait(const struct splice *splice)
{
	size_t i = 0;

	while (i < splice->native_count && !in_interpreter(splice, i))
		i++;
	if (i == 0 || i == splice->native_count || !is_named(splice, i - 1, "pthread_cond_") ||
	    !is_named(splice, i - 1, "wait") || is_named(splice, i, "PyThread_"))
		return NONE;
	return i;
}

/*
 * The flag says that some thread collects. It is this one if it has the collector on its stack.
 * Functions of the public API are called from everywhere, so they say nothing.
 */
static size_t find_collection(const struct splice *splice)
{
	size_t found = NONE;

	if (!(splice->flags & PYTHON_STACK_COLLECTING))
		return NONE;
	for (size_t i = 0; i < splice->native_count && !is_eval(splice, i); i++) {
		if (in_interpreter(splice, i) &&
		    (!is_named(splice, i, "Py") || is_named(splice, i, "PyGC_Collect")) &&
		    interpreter__may_collect(splice->interpreter,
					     splice->native[i].function - splice->bias))
			found = i;
	}
	return found;
}

struct merger {
	const struct splice *splice;
	struct output out;
	size_t next; /* the first native frame not yet written */
	size_t gil_wait, collection;
};

static void put_native_until(struct merger *merger, size_t end)
{
	for (; merger->next < end; merger->next++) {
		put(&merger->out, merger->splice->native[merger->next].frame);
		if (merger->next == merger->gil_wait)
			put(&merger->out, merger->splice->gil_mark);
		else if (merger->next == merger->collection)
			put(&merger->out, merger->splice->gc_mark);
	}
}

size_t splice__merge(struct splice *splice, const struct frame **out, size_t capacity)
{
	struct merger merger = {
		.splice = splice,
		.out = { .frames = out, .capacity = capacity },
		.gil_wait = find_gil_wait(splice),
	};
	bool partial =
		splice->python_count && splice->flags & (PYTHON_STACK_CUT | PYTHON_STACK_DAMAGED);

	merger.collection = merger.gil_wait == NONE ? find_collection(splice) : NONE;
	put_native_until(&merger, skip_idle_evals(splice));
	for (size_t first = 0; first < splice->python_count;) {
		size_t last = group_end(splice, first);
		size_t host = find_host(splice, splice->python[last].anchor, merger.next);

		if (host != NONE) {
			put_native_until(&merger, host + !is_eval(splice, host));
			merger.next = host + 1;
		} else if (splice->truncated) {
			put_native_until(&merger, splice->native_count);
		}
		for (; first <= last; first++)
			put(&merger.out, splice->named[first]);
	}
	/* Native callers above missing Python frames would pass for a whole stack. */
	if (!partial)
		put_native_until(&merger, splice->native_count);
	splice->truncated |= partial || merger.out.overflowed;
	return merger.out.count;
}
