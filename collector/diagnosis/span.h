/*
 * span.h - the job's latest slots in which it made progress, as a grid of ranks by slots. It points
 * into the history, which must not change while it lives.
 */
#ifndef LOCKSTEP_DIAGNOSIS_SPAN_H
#define LOCKSTEP_DIAGNOSIS_SPAN_H

#include "collector/diagnosis/history.h"

/* One rank in one slot, or the sum of several such cells. */
struct cell {
	struct digest digest;
	struct window_sums sums;
	const struct window *windows;
	uint32_t window_count;
	bool usable; /* it was watched for as long as the others */
};

struct slot {
	uint64_t start_ns, end_ns;
	/* Medians over the ranks. */
	double covered_ns, steps, step_ns, collectives;
	double steady_ns; /* observed, and neither setup nor a checkpoint */
};

struct span {
	const struct history *history;
	const struct rank **ranks; /* by number */
	size_t rank_count;
	struct slot slots[HISTORY_SLOTS]; /* oldest first */
	size_t slot_count;
	size_t min_slots; /* over which something must last to count */
	struct cell *cells;
	double *scratch; /* room for one value for each rank */
};

/* `final` says that no more will come, so a short job is judged on what there is. 0 or -ENOMEM. */
int span__init(struct span *span, const struct history *history, bool final);
void span__clear(struct span *span);

/* The index of the rank with this number, or SIZE_MAX. */
size_t span__find(const struct span *span, int32_t number);
const struct cell *span__cell(const struct span *span, size_t rank, size_t slot);
/* The sum of a rank's usable cells from a slot on. It is usable if any is, and has no windows. */
struct cell span__sum(const struct span *span, size_t rank, size_t first_slot);
/* Whether the slots from this one on hold enough time and steps to judge by. */
bool span__suffices(const struct span *span, size_t first_slot);

/* Something about a cell or a sum of cells; NAN where it is unknown. */
typedef double (*cell_measure)(const struct cell *cell);

/* The median of the ranks' sums, without the rank `except` if there is such a one. NAN if none. */
double span__median(const struct span *span, size_t first_slot, size_t except,
		    cell_measure measure);

double cell__steady_ns(const struct cell *cell);
double cell__excused_ns(const struct cell *cell);
/* With the time that a polling thread spent off its CPU. */
double cell__wait_ns(const struct cell *cell);
double cell__sample_ns(const struct cell *cell); /* what one CPU sample stands for */

/* Measures. Shares are of the steady time. */
double cell__share(const struct cell *cell, enum activity activity);
double cell__wait_share(const struct cell *cell);
double cell__gc_share(const struct cell *cell);
double cell__runnable_share(const struct cell *cell);
double cell__throttled_share(const struct cell *cell); /* of its cgroup's periods */
double cell__utilization(const struct cell *cell);     /* from 0 to 1 */
double cell__compute_share(const struct cell *cell);   /* of the time with device times */
double cell__clock_mhz(const struct cell *cell);
double cell__uses_gpu(const struct cell *cell); /* 1 or 0 */

#endif
