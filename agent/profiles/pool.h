/*
 * pool.h - the agent's names, frames, stacks and threads, each kept once, so that equal values have
 * equal pointers. Main thread only.
 *
 * A pointer from the pool is valid until the next pool__sweep(), which the main loop calls between
 * turns. Whoever keeps one longer calls pool__hold() and later pool__drop(). A value holds the
 * values that it points to. Every constructor returns NULL when out of memory, and NULL means
 * "none" wherever a value is taken.
 */
#ifndef LOCKSTEP_POOL_H
#define LOCKSTEP_POOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/wire.pb-c.h"

#define POOL_MAX_TEXT_BYTES 16384 /* longer text is cut */
#define STACK_MAX_FRAMES 2048

/* wire.proto documents the fields of these. Every `const char *` is a text from the pool. */
struct frame {
	const char *name, *library, *file;
	uint64_t offset;
	uint32_t line, first_line;
	Wire__FrameKind kind;
	bool scanned;
};

struct stack {
	uint32_t count;
	bool truncated;
	const struct frame *frames[]; /* leaf first */
};

/* Why nothing of a process is recorded. */
enum hidden {
	HIDDEN_NOT,
	HIDDEN_OPTED_OUT,
	HIDDEN_POD_UNKNOWN, /* so it may have opted out */
};

/* Who a process is. It gets a new one when it execs or is renamed. */
struct subject {
	const char *job, *name;
	const char *pod, *pod_namespace, *container, *labels; /* as in agent/pods/pod.h */
	uint64_t start_ns;                                    /* monotonic */
	uint32_t pid;
	int32_t rank;
	uint32_t world_size;
	bool helper;
	enum hidden hidden;
};

struct thread {
	const struct subject *subject;
	const char *name;
	uint32_t tid;
};

struct pool;

struct pool *pool__new(void);
void pool__free(struct pool *pool); /* accepts NULL; frees held values too */

/* Any bytes; the result is valid UTF-8 and ends in a NUL. Empty text is NULL. */
const char *pool__text(struct pool *pool, const char *bytes, size_t length);
const char *pool__string(struct pool *pool, const char *string); /* accepts NULL */
const struct frame *pool__frame(struct pool *pool, const struct frame *frame);
/* frames is leaf first and holds no NULL. Frames past STACK_MAX_FRAMES are cut from the root. */
const struct stack *pool__stack(struct pool *pool, const struct frame *const *frames, size_t count,
				bool truncated);
const struct subject *pool__subject(struct pool *pool, const struct subject *subject);
/* name is any string, such as a task's comm. */
const struct thread *pool__thread(struct pool *pool, const struct subject *subject, uint32_t tid,
				  const char *name);

void pool__hold(const void *value); /* both accept NULL */
void pool__drop(const void *value);
/* Frees what nobody holds. */
void pool__sweep(struct pool *pool);
size_t pool__bytes(const struct pool *pool);

/* For numbering values while one message is built: a word per value, 0 after each new round. */
void pool__new_round(struct pool *pool);
uint32_t *pool__scratch(struct pool *pool, const void *value);

#endif
