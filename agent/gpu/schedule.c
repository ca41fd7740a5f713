#include "agent/gpu/schedule.h"

#include <endian.h>
#include <xxhash.h>

/* Agents of different versions share a cluster: changing this would unalign their windows. */
static uint64_t start_in(uint64_t interval_number, uint64_t interval_ns)
{
	uint64_t bytes = htole64(interval_number);

	return interval_number * interval_ns + XXH64(&bytes, sizeof(bytes), 0) % interval_ns;
}

uint64_t schedule__next_start(uint64_t unix_ns, uint64_t interval_ns)
{
	uint64_t number = unix_ns / interval_ns;
	uint64_t start_ns = start_in(number, interval_ns);

	return start_ns > unix_ns ? start_ns : start_in(number + 1, interval_ns);
}
