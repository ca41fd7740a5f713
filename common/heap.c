#include "common/heap.h"

#include <malloc.h>

#define KEPT_BYTES (16 << 20)

void heap__keep_freed_buffers(void)
{
	mallopt(M_MMAP_THRESHOLD, KEPT_BYTES);
	mallopt(M_TRIM_THRESHOLD, 2 * KEPT_BYTES);
}
