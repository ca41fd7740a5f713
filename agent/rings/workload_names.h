/*
 * workload_names.h - turns a ring's name offsets and a workload's own thread ids into values from
 * the pool, through bounded caches. Main thread only.
 */
#ifndef LOCKSTEP_WORKLOAD_NAMES_H
#define LOCKSTEP_WORKLOAD_NAMES_H

#include "agent/processes/processes.h"
#include "agent/rings/ring_reader.h"
#include "agent/rings/thread_ids.h"

/* Set the first three fields and zero the rest. */
struct workload_names {
	struct pool *pool;
	struct process *process;
	const struct ring_reader *ring;
	struct cached_name *texts, *threads;
	size_t text_bytes;
	struct thread_ids ids;
	uint64_t threads_cached_ns;
};

/* Demangled. NULL for none. */
const char *workload_names__text(struct workload_names *names, uint32_t offset);
/* A thread that cannot be found becomes the process as a whole. NULL when out of memory. */
const struct thread *workload_names__thread(struct workload_names *names, uint32_t own_tid);
void workload_names__forget_threads(struct workload_names *names);
/* Threads end and are renamed. This forgets them once a second, while the process lives. */
void workload_names__refresh(struct workload_names *names, uint64_t now_ns);
void workload_names__release(struct workload_names *names);

#endif
