#include "common/arena.h"

#include <stdlib.h>

#include "common/macros.h"

#define LARGEST_STEP_BYTES ((size_t)1 << 20)

struct arena_block {
	struct arena_block *previous;
	uint64_t data[];
};

void *arena__grow(struct arena *arena, size_t bytes)
{
	struct arena_block *block;
	size_t room;

	if (bytes > SIZE_MAX / 2)
		return NULL;
	bytes = roundup(bytes, sizeof(uint64_t));
	room = roundup(MAX(bytes, arena->block_bytes), sizeof(uint64_t));
	block = malloc(sizeof(*block) + room);
	if (!block)
		return NULL;
	block->previous = arena->blocks;
	/* It grows gently, since a program may have very many small ones. */
	*arena = (struct arena){ block, (char *)block->data + bytes, room - bytes,
				 MIN(room + room / 2, LARGEST_STEP_BYTES) };
	return block->data;
}

void arena__clear(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;

		arena->blocks = block->previous;
		free(block);
	}
	*arena = (struct arena){ 0 };
}
