/*
 * costs.h - the sources of the time that lockstep takes from a workload's threads. The names are
 * part of the wire format: add rows, never rename one. BPF includes this too.
 */
#ifndef LOCKSTEP_COSTS_H
#define LOCKSTEP_COSTS_H

/* clang-format off */
#define COST_SOURCES(X) \
	X(SAMPLING, "sampling") \
	X(WAITS, "waits") /* timing them */ \
	X(WAIT_STACKS, "wait_stacks") \
	X(MAPPINGS, "mappings") \
	X(COLLECTIVES, "collectives") \
	X(PROBES, "probes") /* in GPU windows */ \
	X(LIBRARY, "library") /* likewise */ \
	X(SWITCHING, "switching") /* opening and closing those windows */ \
	X(CAPTURE, "capture") /* asked for, so outside the budget */

enum cost_source {
#define COST_ID(id, name) COST_##id,
	COST_SOURCES(COST_ID)
#undef COST_ID
	COST_SOURCE_COUNT
};
/* clang-format on */

/* A measurement longer than this has timed a preemption, and counts only up to here. */
#define COST_MAX_MEASURED_NS 250000

const char *cost_source__name(enum cost_source source);
/* COST_SOURCE_COUNT for a name from a newer agent. */
enum cost_source cost_source__find(const char *name);

#endif
