/*
 * durations.h - a histogram of durations with logarithmic buckets. Durations below 16 ns have a
 * bucket each; each doubling after that has 16 of equal width. The numbers are on the wire.
 */
#ifndef LOCKSTEP_DURATIONS_H
#define LOCKSTEP_DURATIONS_H

#include <stdint.h>

#include "common/vector.h"

#define DURATION_BUCKETS 960 /* up to 2^63 ns */

struct duration_bucket {
	uint32_t number;
	uint64_t count;
};

/* Only the buckets in use, in order. All zeros is an empty one; free it with vector__free(). */
struct durations {
	struct duration_bucket *items;
	size_t count, capacity;
};

uint32_t durations__bucket(uint64_t duration_ns);
/* The shortest duration in a bucket. `number` is at most DURATION_BUCKETS. */
uint64_t durations__floor_ns(uint32_t number);

int durations__add(struct durations *durations, uint32_t number, uint64_t count); /* or -ENOMEM */
/* The middle of the bucket that holds this quantile, from 0 to 1: within 3.2%. 0 if it is empty. */
double durations__quantile_ns(const struct durations *durations, double quantile);

#endif
