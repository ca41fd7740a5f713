/*
 * clocks.h - puts the nodes of a capture on one clock, job time (docs/reference/traces.md).
 *
 * A clock is one run of one agent, or one imported file. Job time is Unix time by the reference
 * clock. Converting never reorders two times of one clock, but it may stretch their distance by the
 * drift, so take durations from the events themselves.
 */
#ifndef LOCKSTEP_CLOCKS_H
#define LOCKSTEP_CLOCKS_H

#include "collector/analysis/clock_fit.h"
#include "collector/analysis/table.h"
#include "common/wire.pb-c.h"

#define CLOCK_UNKNOWN UINT64_MAX

struct matching;

enum clock_basis {
	CLOCK_BY_READING,     /* only its own wall clock places it */
	CLOCK_BY_COLLECTIVES, /* collectives tie it to other clocks */
	CLOCK_REFERENCE,
};

struct node_clock {
	const char *node;
	uint64_t agent_run;
	int32_t lowest_rank, highest_rank; /* -1 without ranks */
	bool imported;
	uint64_t first_ns, last_ns; /* the extent of its events, in steady time */

	/* From its latest message. Steady time is the node's Unix time less the offset. */
	uint64_t offset_ns;
	uint64_t reading_error_ns;       /* by its time service, or CLOCK_UNKNOWN */
	VECTOR(struct clock_step) steps; /* of its wall clock, in steady time */

	enum clock_basis basis;
	struct clock_fit fit;    /* from steady time plus the offset to job time */
	uint64_t uncertainty_ns; /* against the reference, or CLOCK_UNKNOWN */
};

struct clocks {
	struct table all;   /* of struct node_clock */
	struct table nodes; /* their names */
	const struct node_clock *reference;
};

void clocks__init(struct clocks *clocks);
void clocks__clear(struct clocks *clocks);

/* Takes a chunk's readings, in the order sent. Returns its clock, or NULL when out of memory. */
struct node_clock *clocks__add(struct clocks *clocks, const Wire__Batch *batch);
/* After the last chunk and matching__finish(). Returns 0 or -ENOMEM. */
int clocks__solve(struct clocks *clocks, const struct matching *matching);

/* The clock of a chunk that was added. */
const struct node_clock *clocks__find(const struct clocks *clocks, const Wire__Batch *batch);

/* One of the batch's Unix times on a scale that no step of the wall clock disturbs. */
static inline uint64_t clock__steady_ns(const Wire__Batch *batch, uint64_t unix_ns)
{
	return unix_ns - batch->monotonic_offset_ns;
}

/* Job time, which is at most INT64_MAX. */
uint64_t node_clock__job_ns(const struct node_clock *clock, uint64_t steady_ns);

#endif
