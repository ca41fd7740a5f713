/*
 * period.h - finds a job's steps in the order of its calls. Pure: no clock and no I/O.
 *
 * The period is that of the longest stretch of recent calls that repeats, so a loop over layers
 * yields to the step around it. Where calls have sequence numbers, a step's number and bounds
 * follow from those alone, and ranks agree on them whenever each began to look.
 */
#ifndef LOCKSTEP_PERIOD_H
#define LOCKSTEP_PERIOD_H

#include <stdbool.h>
#include <stdint.h>

struct period;

struct period_rules {
	uint32_t memory;      /* in calls; a period may be up to a third of it */
	uint32_t min_repeats; /* calls that must equal the one a period earlier */
	uint32_t ample;       /* a stretch must be half of all calls so far, or this long */
	uint64_t min_span_ns; /* and must have lasted this long */
};

extern const struct period_rules period_rules_for_collectives, period_rules_for_launches;

struct period_call {
	uint64_t time_ns;
	int64_t sequence; /* within its lane; negative if unknown */
	uint32_t symbol;  /* equal for calls that are alike */
	uint32_t lane;    /* its communicator */
	uint32_t ranks;   /* steps are counted in the lane that has the most */
};

struct period_step {
	int64_t number;
	uint64_t start_ns, end_ns;
};

/* The rules must outlive it. NULL when out of memory. */
struct period *period__new(const struct period_rules *rules);
void period__free(struct period *period); /* accepts NULL */

/* Returns whether this call ends a step, and begins the next. */
bool period__add(struct period *period, const struct period_call *call, struct period_step *out);
/* Calls went unseen. */
void period__note_gap(struct period *period);
uint32_t period__length(const struct period *period); /* in calls; 0 while there is none */

#endif
