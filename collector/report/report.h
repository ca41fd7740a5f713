/*
 * report.h - where a job's time goes, as sums over a timeline or over always-on windows. Times are
 * nanoseconds, and NAN where they are unknown. One thread per report.
 */
#ifndef LOCKSTEP_REPORT_H
#define LOCKSTEP_REPORT_H

#include "collector/analysis/calls.h"
#include "collector/analysis/matching.h"
#include "collector/diagnosis/diagnosis.h"
#include "collector/diagnosis/digest.h"
#include "collector/report/causes.h"
#include "common/collective.h"

enum report_source {
	SOURCE_IMPORT,
	SOURCE_CAPTURE,
	SOURCE_ALWAYS_ON,
};

struct report_sum {
	double count, time_ns;
};

/* In steady time. For always-on data it is a window, whose `time_ns` is its mean step. */
struct report_step {
	int64_t number, start_ns, end_ns;
	double time_ns;
	double loader_ns;             /* for which the device waited for the data loader */
	double late_ns, host_late_ns; /* behind its peers, in kernels and in calls on the host */
	bool met;                     /* it has a collective that was matched */
};

/* The key of a sum of host time. */
struct host_key {
	const struct call_site *line, *leaf; /* either may be NULL */
	uint32_t cause, state;
};

struct idle_sum {
	struct report_sum sum;
	const struct call *example; /* the one that took the longest at a time */
	double example_ns;
};

/* The key of a sum of device time. */
struct shape_key {
	const struct report_kernel *kernel;
	uint32_t grid[3], block[3];
};

/* A rank with its helpers, or a process that has no rank. */
struct report_rank {
	int32_t rank;
	uint32_t pid; /* without a rank */
	const char *node;
	VECTOR(struct report_step) steps; /* by start */

	uint64_t kernels;
	bool has_device; /* the next ones are known */
	double busy_ns, compute_ns, communication_ns, overlap_ns, copy_ns;
	int64_t first_ns, last_ns;
	double idle_ns[IDLE_CAUSES];
	VECTOR(int64_t) launch_delays; /* sorted */

	struct table shapes;  /* struct report_sum by shape_key */
	struct table host;    /* its main thread's struct report_sum by host_key */
	struct digest digest; /* of always-on data */
};

/* By its name. */
struct report_kernel {
	struct report_sum sum;
	struct table callers; /* struct report_sum by the sites of a line and an operator */
};

/* One operation on one communicator, over all ranks. */
struct report_collective {
	const char *operation, *communicator;
	uint32_t size;
	struct report_sum calls, kernels;
	double call_bytes, kernel_bytes, bus_bytes;
	/* Of those that were matched across ranks, each counted once. */
	double matched, wait_ns, transfer_ns, matched_bytes, matched_bus_bytes;
	struct table last; /* struct report_sum by rank */
};

struct report {
	enum report_source source;
	struct store_selection selection;
	uint64_t start_ns, end_ns;
	uint32_t world_size;
	bool steps_inferred; /* from the optimizer's */

	struct call_tree tree;
	struct causes causes;
	struct table words, details;
	struct table ranks; /* of struct report_rank; by rank once it is loaded */
	struct table kernels, collectives;
	struct table idle;  /* struct idle_sum by host_key */
	struct table notes; /* the keys are sentences */
	struct clocks clocks;
	struct matching matching;
	struct diagnosis diagnosis; /* what the timeline shows */
	struct diagnosis review; /* what the windows show: its own, or those around its capture */
	bool failed;             /* for lack of memory */
};

void report__init(struct report *report, const struct store_selection *selection);
void report__clear(struct report *report);

/* These return 0 or -errno. The first keeps one node's events in memory, or one file's. */
int report__load_timeline(struct report *report, struct store *store);
int report__load_windows(struct report *report, struct store *store);

/* For those two. Out of memory they set `failed`, and those that return a pointer give NULL. */
struct report_rank *report__rank(struct report *report, int32_t number, uint32_t pid,
				 const char *node);
struct report_rank *report__find_rank(const struct report *report, int32_t rank);
void report__add(struct report *report, struct table *sums, const void *key, size_t key_bytes,
		 struct report_sum amount);
const struct report_kernel *report__add_kernel(struct report *report, const char *name,
					       const struct call *launch, struct report_sum amount);
struct report_collective *report__collective(struct report *report, const char *operation,
					     const char *communicator);
/* A total of KIND_COLLECTIVE or KIND_TRANSFER, or an event made into one. */
void report__add_collective(struct report *report, const Wire__Batch *batch,
			    const Wire__Total *total);
void report__note(struct report *report, const char *format, ...) PRINTF(2);
/* Sorts the tables. Returns 0 or -ENOMEM. */
int report__finish(struct report *report);

/* Stacks that share their line and, if they are ranges, their innermost one count together. */
struct host_key report__host_key(struct report *report, const struct call *call,
				 enum host_state state);

/* For table__sort(), of values that begin with a struct report_sum: the most time first. */
int report_sum__compare(const void *left, const void *right);
/* The step that holds a steady time, or NULL. */
struct report_step *report_rank__step(const struct report_rank *rank, int64_t time_ns);
double report_rank__span_ns(const struct report_rank *rank);
double report_rank__traced_ns(const struct report_rank *rank); /* the span, less what was not */

#endif
