/* profile.h - one type of a job's totals, summed over its windows. One thread per profile. */
#ifndef LOCKSTEP_PROFILE_H
#define LOCKSTEP_PROFILE_H

#include "collector/analysis/catalog.h"
#include "collector/store/store.h"
#include "common/durations.h"

enum profile_type {
	PROFILE_CPU,    /* values are samples */
	PROFILE_OFFCPU, /* nanoseconds; time spent waiting for a CPU ends in MARK_RUNNABLE */
	PROFILE_GPU,    /* nanoseconds; the leaf is the kernel, copy or memset */
	PROFILE_LAUNCH, /* launches; the leaf is the API */
	PROFILE_SYNC,   /* nanoseconds in calls that synchronise or copy; the leaf is the API */
};

extern const char *const profile_type_names[]; /* ends in NULL */

struct profile_filter {
	const char *job;
	int64_t rank;        /* negative for all; a rank includes its helper processes */
	const char *node;    /* NULL for all */
	const char *action;  /* likewise */
	const char *capture; /* its events instead of the windows; NULL for those */
	uint64_t from_ns, to_ns;
	bool pooled; /* all sources share their rows, which is quicker; each names one of them */
};

struct profile_amount {
	double value;    /* in the type's unit */
	double runnable; /* the part of `value` that is under MARK_RUNNABLE */
	double events;   /* samples, waits, launches or device activities */
	double time_ns;
};

/* One rank's own processes, or its helpers, on one node. */
struct profile_source {
	const char *node;
	int32_t rank; /* -1 without one */
	bool helper;
	struct profile_amount amount;
	double traced_ns, present_ns; /* GPU windows, and the time that they stand for */
};

struct profile_row {
	const struct profile_source *source;
	const char *thread; /* a label */
	const struct stack *stack;
	struct profile_amount amount;
};

struct profile_action {
	const char *name; /* a label */
	double count, time_ns;
};

/* The runs of one kernel that were seen on one rank, not scaled. */
struct kernel_times {
	int32_t rank;
	uint64_t count, longest_ns;
	double time_ns;
	struct durations durations;
};

/* Its key is its name. */
struct profile_kernel {
	const char *label;
	double time_ns;
	struct table ranks; /* of struct kernel_times, by rank */
};

struct profile {
	enum profile_type type;
	struct profile_filter filter;
	struct catalog *catalog;
	const char *node;        /* the label of the batch that is being read */
	struct row_queue *queue; /* only while it loads */
	struct table details;    /* for collective_details__get() */

	struct table rows;        /* of struct profile_row */
	struct table sources;     /* of struct profile_source, by rank */
	struct table actions;     /* of struct profile_action, the longest first */
	struct table collectives; /* of struct collective_sum */
	struct table kernels; /* of struct profile_kernel, the longest first; PROFILE_GPU only */
	struct profile_action steps;
	struct profile_amount total;
	struct overhead_sum overhead; /* whatever the action */
	double traced_ns, present_ns; /* of all sources */
	double truncated;             /* the value of stacks that did not reach their root */
	double scanned;               /* and of those with a frame found by scanning */
	uint64_t start_ns, end_ns;    /* of the windows that were read; 0 without one */
	bool saw_action;              /* the one in the filter */
};

/* The stored messages that the filter reads. It points to the filter's strings. */
struct store_selection profile_filter__selection(const struct profile_filter *filter);

/* Keeps the catalog and the filter's strings. Clear *out whatever it returns: 0 or -errno. */
int profile__load(struct store *store, struct catalog *catalog, enum profile_type type,
		  const struct profile_filter *filter, struct profile *out);
void profile__clear(struct profile *profile); /* accepts all zeros */

bool profile__is_time(const struct profile *profile); /* whether values are nanoseconds */
/* The factor from values to the counts of the collapsed format. */
double profile__count_scale(const struct profile *profile);
/* A sum that was estimated from weights, as a whole number that cannot overflow. */
int64_t profile__round(double value);
/* The same for one of many, which still add up: *carry, from 0, keeps what rounding has dropped. */
int64_t profile__round_on(double value, double *carry);

#endif
