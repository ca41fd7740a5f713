/*
 * overhead.h - what profiling cost a job. Ranks wait for each other, so in each message the thread
 * that lost the most time stands for the job on that node.
 */
#ifndef LOCKSTEP_ANALYSIS_OVERHEAD_H
#define LOCKSTEP_ANALYSIS_OVERHEAD_H

#include "common/costs.h"
#include "common/wire.pb-c.h"

/* All zeros is an empty one. The last source holds those of a newer agent. */
struct overhead_sum {
	double all_ns[COST_SOURCE_COUNT + 1];     /* taken from all threads together */
	double busiest_ns[COST_SOURCE_COUNT + 1]; /* from that one thread */
	double observed_ns;                       /* for which its process was observed */
};

/* Adds a decoded profile message: only one rank, unless that is negative. 0 or -ENOMEM. */
int overhead_sum__add(struct overhead_sum *sum, const Wire__Batch *batch, int64_t rank);
/* The busiest thread's loss to one source, and to all, as a share of its time. */
double overhead_sum__share_of(const struct overhead_sum *sum, enum cost_source source);
double overhead_sum__share(const struct overhead_sum *sum);

#endif
