/*
 * actions.h - one process's open actions, and which was the innermost on each thread in the recent
 * past. No I/O. All zeros is an empty one. It holds the pooled values that it keeps.
 */
#ifndef LOCKSTEP_MARKS_ACTIONS_H
#define LOCKSTEP_MARKS_ACTIONS_H

#include "agent/profiles/pool.h"
#include "common/vector.h"

struct action {
	uint64_t handle, start_ns;
	const struct thread *thread;
	const char *name;
};

struct actions {
	VECTOR(struct action) open; /* oldest first */
	VECTOR(struct action_track) tracks;
	size_t changes;
};

void actions__release(struct actions *actions);

/* Times must not go back; one that does counts as the latest on its thread. */
void actions__begin(struct actions *actions, const struct action *action);
void actions__end(struct actions *actions, uint64_t handle, uint64_t time_ns); /* may be unknown */
void actions__end_all(struct actions *actions, uint64_t time_ns);

/* The action that began last of those open on the thread at that time, or NULL. */
const char *actions__at(const struct actions *actions, uint32_t tid, uint64_t time_ns);
/* Forgets what was over before this time. */
void actions__trim(struct actions *actions, uint64_t time_ns);

#endif
