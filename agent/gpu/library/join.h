/*
 * join.h - gives one process's device work the thread and stack of its launch, by correlation id.
 *
 * Stacks, launches and device work arrive in any order. Each event is handed on exactly once: when
 * its parts are there, or as it is after JOIN_PATIENCE_NS. Events get 64-bit correlations that stay
 * distinct when the 32-bit ids wrap.
 */
#ifndef LOCKSTEP_JOIN_H
#define LOCKSTEP_JOIN_H

#include "agent/gpu/gpu_event.h"

#define JOIN_PATIENCE_NS 2000000000ULL

struct join;

struct join *join__new(gpu_event_sink sink, void *context); /* NULL when out of memory */
void join__free(struct join *join);                         /* accepts NULL; hands nothing on */

/* The stack is NULL if it was shed. The thread is the kernel's word, and overrides the launch's. */
void join__add_stack(struct join *join, uint32_t id, const struct thread *thread,
		     const struct stack *stack, uint64_t now_ns);
/* With a stack_weight, it waits for its stack. `many`: more than one piece of work may follow. */
void join__add_launch(struct join *join, uint32_t id, const struct gpu_event *launch, bool many,
		      uint64_t now_ns);
/* Its thread is kept only if no launch turns up. */
void join__add_work(struct join *join, uint32_t id, const struct event *work, uint64_t now_ns);

/* Hands on what is complete or has waited long enough; with `all`, everything. */
void join__release(struct join *join, uint64_t now_ns, bool all);
bool join__is_waiting(const struct join *join);

#endif
