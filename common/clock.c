#include "common/clock.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/timex.h>
#include <time.h>

/* A reading that took longer than this was interrupted. */
#define READING_NS (20 * NS_PER_US)
#define READING_TRIES 100
/* Readings that differ by less are noise, not a step. */
#define STEP_NS (100 * NS_PER_US)

static uint64_t read_ns(clockid_t id)
{
	struct timespec ts;

	clock_gettime(id, &ts);
	return (uint64_t)ts.tv_sec * NS_PER_S + (uint64_t)ts.tv_nsec;
}

uint64_t clock__monotonic_ns(void)
{
	return read_ns(CLOCK_MONOTONIC);
}

uint64_t clock__unix_ns(void)
{
	return read_ns(CLOCK_REALTIME);
}

uint64_t clock__offset_ns(void)
{
	static _Atomic uint64_t known;
	uint64_t before, after, offset;
	int tries = READING_TRIES;

	do {
		before = clock__monotonic_ns();
		offset = clock__unix_ns();
		after = clock__monotonic_ns();
	} while (after - before > READING_NS && --tries);
	offset -= before + (after - before) / 2;
	if (llabs((long long)(offset - known)) > (long long)STEP_NS)
		known = offset;
	return known;
}

uint64_t clock__error_ns(void)
{
	struct timex state = { .modes = 0 }; /* only reads, so it needs no privilege */
	int result = adjtimex(&state);

	if (result < 0 || result == TIME_ERROR)
		return 0;
	return state.maxerror > 0 ? (uint64_t)state.maxerror * NS_PER_US : NS_PER_US;
}
