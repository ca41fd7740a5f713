/*
 * matching.h - which collectives of a capture's ranks are one and the same: by communicator and
 * sequence number, never by time. Imported kernels without numbers are matched by their order, if
 * all their ranks ran the same operations from the same step on.
 *
 * timeline__load() fills one, as `timeline.matching`, for all ranks whichever it selects.
 */
#ifndef LOCKSTEP_MATCHING_H
#define LOCKSTEP_MATCHING_H

#include "collector/analysis/clocks.h"

/* One rank's part in a collective. */
struct arrival {
	const struct node_clock *clock;
	uint64_t steady_ns; /* its start; node_clock__job_ns() converts it */
	uint64_t duration_ns;
	uint64_t bytes;
	const char *operation;
	int64_t sequence;
	uint32_t series; /* the number of its communicator in `matching.series` */
	uint32_t pid;
	int32_t rank;     /* in the job */
	uint32_t meeting; /* its index in `matching.meetings` */
};

/* A collective that two or more processes were seen in. */
struct meeting {
	const char *communicator; /* "" if the files name none */
	const char *operation;    /* the first arrival's */
	int64_t sequence;         /* or the position, if `by_order` */
	uint32_t size;            /* of the communicator, or 0; there may be fewer arrivals */
	bool on_device;           /* of kernels (KIND_TRANSFER), not of calls (KIND_COLLECTIVE) */
	bool by_order;
	bool mismatched; /* the ranks ran different operations */
	bool symmetric;  /* no rank can finish long before another, so the ends are one moment */

	/* By start in job time, once the clocks are solved. The shortest kernel came last. */
	struct arrival *arrivals;
	size_t count;
};

struct matching {
	VECTOR(struct meeting) meetings; /* by communicator, then by sequence */
	uint64_t unmatched;              /* collectives and kernels that are in none */

	VECTOR(struct arrival) arrivals;
	VECTOR(const struct arrival *) by_start;
	struct table series, details, words, processes;
};

void matching__init(struct matching *matching);
void matching__clear(struct matching *matching);

/* These return 0 or -ENOMEM. */
int matching__add(struct matching *matching, const struct node_clock *clock,
		  const Wire__Batch *batch);
int matching__finish(struct matching *matching);
/* After clocks__solve(). Orders each meeting's arrivals, and makes them findable. */
int matching__order(struct matching *matching);

/* The arrival of a kernel or a call of the batch, or NULL. */
const struct arrival *matching__find(const struct matching *matching,
				     const struct node_clock *clock, const Wire__Batch *batch,
				     const Wire__Event *event);

#endif
