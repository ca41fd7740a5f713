/*
 * clock_fit.h - the simplest mapping from one clock to another that explains moments seen by both:
 * none, a shift, or straight pieces. Times are nanoseconds from 0 to INT64_MAX.
 */
#ifndef LOCKSTEP_CLOCK_FIT_H
#define LOCKSTEP_CLOCK_FIT_H

#include <stdbool.h>
#include <stdint.h>

#include "common/vector.h"

/* One moment, by the clock itself and by the one that it should follow. */
struct clock_anchor {
	int64_t own_ns, job_ns;
};

/* The clock jumped by `size_ns`, somewhere between two times. */
struct clock_step {
	uint64_t after_ns, before_ns;
	int64_t size_ns;
};

/* All zeros changes nothing. */
struct clock_fit {
	VECTOR(struct clock_anchor) knots; /* rising in both times */
	double slope; /* of job time less own time, before the first knot and after the last */
	VECTOR(struct clock_step) steps; /* in its own time */
	size_t anchors;
	uint64_t error_ns; /* away from the steps */
};

/*
 * Reorders the anchors, of which there is at least one. The error covers the times from `first_ns`
 * to `last_ns`. Clear *out whatever it returns: 0 or -ENOMEM.
 */
int clock_fit__make(struct clock_anchor *anchors, size_t count, int64_t first_ns, int64_t last_ns,
		    struct clock_fit *out);
void clock_fit__clear(struct clock_fit *fit);

/* Never decreases as `own_ns` grows. */
int64_t clock_fit__apply(const struct clock_fit *fit, int64_t own_ns);

#endif
