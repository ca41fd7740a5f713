/*
 * thread_ids.h - finds a thread by the id that it has in its own PID namespace. Only each thread's
 * file in /proc says that, so the answers are kept.
 */
#ifndef LOCKSTEP_THREAD_IDS_H
#define LOCKSTEP_THREAD_IDS_H

#include <stdint.h>

#include "common/vector.h"

/* A workload can invent ids, and each costs a listing of its threads. */
#define THREAD_IDS_MAX_LISTED 32768

struct thread_id_pair {
	uint32_t tid, own_tid;
};

/* Of one process. All zeros is an empty one; free `pairs` with vector__free(). */
struct thread_ids {
	VECTOR(struct thread_id_pair) pairs; /* by tid */
	size_t listed; /* threads; at the limit nothing new is found until the user zeroes it */
};

/* The id in the agent's namespace, or 0. */
uint32_t thread_ids__find(struct thread_ids *ids, uint32_t pid, uint32_t own_tid);

#endif
