/* resolver.h - turns a record into its process, thread and whole stack. Main thread only. */
#ifndef LOCKSTEP_RESOLVER_H
#define LOCKSTEP_RESOLVER_H

#include "agent/processes/processes.h"
#include "agent/profiles/recorder.h"

struct python;
struct resolver;

struct resolver_options {
	struct pool *pool;
	struct recorder *recorder;
	struct processes *processes;
	struct stacks *stacks;
	struct python *python;
};

/* `thread` and `stack` are from the pool. */
struct resolved {
	struct process *process;
	const struct thread *thread;
	const struct stack *stack; /* NULL if the record has no snapshot */
};

struct resolver *resolver__new(const struct resolver_options *options); /* NULL: out of memory */
void resolver__free(struct resolver *resolver);                         /* accepts NULL */

/*
 * Takes what a record_handler gets. The stack has kernel, native and Python frames. Returns 0 or
 * -errno; it counts the loss itself, as it does for a truncated stack.
 */
int resolver__resolve(struct resolver *resolver, const struct record_header *record, size_t bytes,
		      struct resolved *out);

/* While this is on, every stack is the one frame "[memory limit]", and is counted as shed. */
void resolver__shed_stacks(struct resolver *resolver, bool on);

/* The same for a snapshot made in user space, with its stack copy and Python area after it. */
const struct stack *resolver__stack(struct resolver *resolver, struct process *process,
				    const struct stack_snapshot *snapshot);

#endif
