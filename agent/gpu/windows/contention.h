/*
 * contention.h - corrects the totals of windows on a node with no idle CPU.
 *
 * There the agent competes with the job while it traces, and what a probe costs also holds the
 * thread up for longer than its CPU time. So a window sees fewer launches than any other stretch of
 * its length. This compares the share of a CPU that the launching thread has for its own work
 * inside windows and overall. It pools many windows, since one window's share goes with what it
 * saw.
 */
#ifndef LOCKSTEP_CONTENTION_H
#define LOCKSTEP_CONTENTION_H

#include <stdint.h>

/* A thread's whole time on a CPU and in the run queue so far. All zeros if it is unknown. */
struct queue_reading {
	uint32_t tid;
	uint64_t time_ns, running_ns, queued_ns;
};

struct contention_sums {
	double passed_ns, running_ns,
		queued_ns; /* fading; the first two without the cost of tracing */
};

/* All zeros is a new one. */
struct contention {
	struct contention_sums windows, overall;
	struct queue_reading opened, over; /* of the latest window */
};

struct queue_reading queue_reading__take(uint32_t pid, uint32_t tid);

/* A window opens. The one before it took `lag_ns` from the thread. */
void contention__open(struct contention *contention, struct queue_reading reading, uint64_t lag_ns);
/* It traces no more. */
void contention__close(struct contention *contention, struct queue_reading reading);
/* What to multiply a window's counts by. It is 1 for a thread that never waits for a CPU. */
double contention__factor(const struct contention *contention);

#endif
