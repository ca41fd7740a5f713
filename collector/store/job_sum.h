/* job_sum.h - what some new messages add to their job's row, so that it is changed only once. */
#ifndef LOCKSTEP_STORE_JOB_SUM_H
#define LOCKSTEP_STORE_JOB_SUM_H

#include "collector/store/store.h"

/* All zeros is an empty one. */
struct job_sum {
	uint64_t bytes, samples, world_size;
	uint64_t start_ns, end_ns;
	struct overhead_sum overhead;
};

int job_sum__add(struct job_sum *sum, const Wire__Batch *batch, size_t bytes); /* 0 or -ENOMEM */
/* Adds it to the job, and empties it. Returns -EAGAIN if retention has just deleted the job. */
int job_sum__flush(struct job_sum *sum, struct store *store, int64_t job);

#endif
