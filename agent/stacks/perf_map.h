/* perf_map.h - names for generated code, from the /tmp/perf-PID.map that a JIT appends to. */
#ifndef LOCKSTEP_PERF_MAP_H
#define LOCKSTEP_PERF_MAP_H

#include "agent/profiles/pool.h"
#include "agent/stacks/range.h"
#include "agent/stacks/root.h"

struct perf_map;

/* For a process by its id in our namespace; the file need not exist yet. NULL without memory. */
struct perf_map *perf_map__new(struct pool *pool, uint32_t pid);
void perf_map__free(struct perf_map *map); /* accepts NULL */

/*
 * The newest name for an address, as a text of the pool, and the code that it covers; or NULL.
 * Looks for new lines whenever `round` has changed since the last call.
 */
const char *perf_map__name(struct perf_map *map, const struct root *root, uint64_t round,
			   uint64_t address, struct range *function);

#endif
