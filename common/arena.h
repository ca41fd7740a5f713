/* arena.h - many small allocations that are freed together. All zeros is an empty one. */
#ifndef LOCKSTEP_ARENA_H
#define LOCKSTEP_ARENA_H

#include <stddef.h>
#include <stdint.h>

struct arena_block;

struct arena {
	struct arena_block *blocks;
	char *next;
	size_t left;
	size_t block_bytes; /* of the next block; the owner may set it to what it expects to need */
};

void *arena__grow(struct arena *arena, size_t bytes); /* for arena__take() */
void arena__clear(struct arena *arena);

/* Aligned for a uint64_t, and not zeroed. NULL when out of memory. */
static inline void *arena__take(struct arena *arena, size_t bytes)
{
	char *taken = arena->next;

	if (bytes >= arena->left)
		return arena__grow(arena, bytes);
	bytes = (bytes + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
	arena->next += bytes;
	arena->left -= bytes;
	return taken;
}

#endif
