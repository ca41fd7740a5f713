#include "agent/gpu/windows/contention.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/processes/procfs.h"
#include "common/clock.h"
#include "common/macros.h"

#define FADE (63.0 / 64)
/* Windows count as having had this much more CPU time of the usual kind, which steadies the first.
 */
#define PRIOR_NS (10.0 * NS_PER_MS)
/* The correction is whole once the run queue has this share of the time that windows want a CPU. */
#define CONTENDED_SHARE 0.2
#define SMALLEST_FACTOR 0.75
#define LARGEST_FACTOR 2.0

/* "RUNNING_NS QUEUED_NS TURNS" */
struct queue_reading queue_reading__take(uint32_t pid, uint32_t tid)
{
	struct queue_reading reading = { tid, .time_ns = clock__monotonic_ns() };
	char name[48], *text, *rest;
	size_t bytes;

	snprintf(name, sizeof(name), "task/%u/schedstat", tid);
	if (!tid || procfs__read(pid, name, 96, &text, &bytes))
		return (struct queue_reading){ 0 };
	reading.running_ns = strtoull(text, &rest, 10);
	reading.queued_ns = strtoull(rest, NULL, 10);
	free(text);
	return reading;
}

static bool follows(const struct queue_reading *later, const struct queue_reading *earlier)
{
	return later->tid && later->tid == earlier->tid &&
	       later->running_ns >= earlier->running_ns && later->queued_ns >= earlier->queued_ns;
}

static void add(struct contention_sums *sums, const struct queue_reading *from,
		const struct queue_reading *until, uint64_t lag_ns)
{
	uint64_t passed_ns = until->time_ns - from->time_ns;

	sums->passed_ns = FADE * sums->passed_ns + (double)(passed_ns - MIN(lag_ns, passed_ns));
	sums->running_ns = FADE * sums->running_ns +
			   (double)(until->running_ns - from->running_ns) - (double)lag_ns;
	sums->queued_ns = FADE * sums->queued_ns + (double)(until->queued_ns - from->queued_ns);
}

void contention__open(struct contention *contention, struct queue_reading reading, uint64_t lag_ns)
{
	if (follows(&contention->over, &contention->opened) &&
	    follows(&reading, &contention->over)) {
		add(&contention->windows, &contention->opened, &contention->over, lag_ns);
		add(&contention->overall, &contention->opened, &reading, lag_ns);
	}
	contention->opened = reading;
	contention->over = (struct queue_reading){ 0 };
}

void contention__close(struct contention *contention, struct queue_reading reading)
{
	contention->over = reading;
}

/*
 * The kernel books a wait in the queue only when it ends, so those times are too coarse to compare.
 * They say only how far to trust the comparison: a thread that sleeps or never queues needs none.
 */
double contention__factor(const struct contention *contention)
{
	const struct contention_sums *windows = &contention->windows, *all = &contention->overall;
	double ratio, contended, busy;

	if (all->passed_ns <= 0 || all->running_ns <= 0 || windows->running_ns <= 0)
		return 1;
	ratio = (windows->passed_ns * all->running_ns / all->passed_ns + PRIOR_NS) /
		(windows->running_ns + PRIOR_NS);
	ratio = MIN(MAX(ratio, SMALLEST_FACTOR), LARGEST_FACTOR);
	contended = windows->queued_ns / (windows->queued_ns + windows->running_ns);
	busy = (all->running_ns + all->queued_ns) / all->passed_ns;
	return 1 + (ratio - 1) * MIN(contended / CONTENDED_SHARE, 1) * MIN(busy, 1);
}
