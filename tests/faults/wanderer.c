/* Spins at the end of deep call chains that never repeat, so each sample is a large new stack. */
#include <stdint.h>
#include <stdlib.h>

#define DEPTH 1500
#define SPINS 200000

static volatile uint64_t sink;

static void right(int depth);

/* NOLINTBEGIN(misc-no-recursion) */
__attribute__((noinline)) static void left(int depth)
{
	for (int i = 0; !depth && i < SPINS; i++)
		sink++;
	if (depth)
		(random() & 1 ? left : right)(depth - 1);
}

__attribute__((noinline)) static void right(int depth)
{
	(depth && random() & 1 ? right : left)(depth ? depth - 1 : 0);
}
/* NOLINTEND(misc-no-recursion) */

int main(void)
{
	for (;;)
		left(DEPTH);
}
