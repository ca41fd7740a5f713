/* wording.h - numbers and selections in words, the same in every format that people read. */
#ifndef LOCKSTEP_WORDING_H
#define LOCKSTEP_WORDING_H

#include "collector/analysis/profile.h"

/* Returned by value, so that several can be arguments of one printf(). Always printable. */
struct phrase {
	char text[512];
};

struct phrase wording__duration(double ns);                                /* "1.250 s" */
struct phrase wording__value(const struct profile *profile, double value); /* "12" or a duration */
struct phrase wording__total(const struct profile *profile);               /* "12 samples" */
struct phrase wording__selection(const struct profile *profile);           /* "job a, rank 3" */
struct phrase wording__time(uint64_t unix_ns); /* "2025-01-31T12:00:00Z" */
struct phrase wording__period(const struct profile *profile);
/* "traced for 5.0% of the time; ...", or "" for a type that has no windows. */
struct phrase wording__coverage(const struct profile *profile);
/* "0.31% of the busiest thread's time (sampling 0.02%, ...)", or "" if none was measured. */
struct phrase wording__overhead(const struct overhead_sum *overhead);
struct phrase wording__loss(const struct store_loss *loss);
struct phrase wording__gap(const struct store_gap *gap);
const char *wording__type(const struct profile *profile); /* "CPU" */
double wording__percent(double part, double whole);       /* 0 of nothing */

#endif
