#include "agent/gpu/windows/schedule.h"

#include <endian.h>
#include <xxhash.h>

/* Agents of different versions share a cluster: changing any of this would unalign their windows.
 */
#define GOLDEN_FRACTION 0x9e3779b97f4a7c15ULL

enum seed {
	SEED_START,
	SEED_CHANCE,
	SEED_FIRST_LEVEL
};

static uint64_t hash(uint64_t number, uint64_t seed)
{
	uint64_t bytes = htole64(number);

	return XXH64(&bytes, sizeof(bytes), seed);
}

/*
 * Each start is 0.618 of an interval further on than the last, which spreads them evenly and keeps
 * them apart. Up to a quarter of an interval is added at random.
 */
static uint64_t start_in(uint64_t number, uint64_t interval_ns)
{
	uint64_t fraction = number * GOLDEN_FRACTION + hash(number, SEED_START) / 4;

	return number * interval_ns + (uint64_t)((unsigned __int128)fraction * interval_ns >> 64);
}

uint64_t schedule__next_start(uint64_t unix_ns, uint64_t interval_ns)
{
	uint64_t number = unix_ns / interval_ns;
	uint64_t start_ns = start_in(number, interval_ns);

	return start_ns > unix_ns ? start_ns : start_in(number + 1, interval_ns);
}

bool schedule__is_chosen(uint64_t number, uint64_t intervals)
{
	for (uint64_t seed = SEED_FIRST_LEVEL; intervals > 1; intervals /= 2, number /= 2, seed++) {
		if (number % 2 != hash(number / 2, seed) % 2)
			return false;
	}
	return true;
}

double schedule__chance(uint64_t number)
{
	return (double)((hash(number, SEED_CHANCE) >> 11) + 1) * 0x1p-53;
}
