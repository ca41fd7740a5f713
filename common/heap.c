#include "common/heap.h"

#include <malloc.h>
#include <stdlib.h>

#define KEPT_BYTES (16 << 20)
#define TRIMMING_BYTES (64 << 10) /* freeing a smaller block never trims */

void heap__keep_freed_buffers(void)
{
	mallopt(M_MMAP_THRESHOLD, KEPT_BYTES);
	mallopt(M_TRIM_THRESHOLD, 2 * KEPT_BYTES);
}

/* malloc_trim() passes over the end of a thread's own arena, which only a free() can shorten. */
void heap__return_freed(void)
{
	void *volatile block = malloc(TRIMMING_BYTES);

	mallopt(M_TRIM_THRESHOLD, 0);
	free(block);
	mallopt(M_TRIM_THRESHOLD, 2 * KEPT_BYTES);
	malloc_trim(0);
}
