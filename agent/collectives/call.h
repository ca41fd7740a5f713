/* call.h - one collective call, from whichever source. */
#ifndef LOCKSTEP_COLLECTIVE_CALL_H
#define LOCKSTEP_COLLECTIVE_CALL_H

#include "agent/profiles/pool.h"
#include "common/collective.h"

#define LAUNCH_ANY_TIME UINT64_MAX

/* Pointers are from the pool. */
struct collective_call {
	const struct thread *thread;
	const struct stack *stack;
	const char *operation;
	struct collective_detail detail;
	uint64_t time_ns, count;
	int64_t sequence;
	/*
	 * Its kernel is launched by its thread between these two times; 0 if it has none. Calls
	 * that share a kernel have the same first time.
	 */
	uint64_t launch_from_ns, launch_until_ns;
	bool more_follow; /* calls that share its kernel, though that is already launched */
};

/* The call is valid until this returns. */
typedef void (*call_sink)(void *context, const struct collective_call *call);

#endif
