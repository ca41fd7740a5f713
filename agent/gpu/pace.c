#include "agent/gpu/pace.h"

#include "common/macros.h"

#define STACKS_PER_WINDOW 128
#define MAX_LAUNCHES_PER_WINDOW 20000
#define MAX_STACK_EVERY 4096

struct pace pace__first(uint64_t window_ns)
{
	return (struct pace){ .window_ns = window_ns, .stack_every = 1 };
}

bool pace__observe(struct pace *pace, uint64_t launches, uint64_t elapsed_ns)
{
	/* A quiet start says little: a job launches in bursts. */
	if (elapsed_ns && (launches >= STACKS_PER_WINDOW / 4 || elapsed_ns >= pace->window_ns)) {
		double expected = (double)launches * (double)pace->window_ns / (double)elapsed_ns;

		pace->stack_every =
			(uint32_t)MAX(1, MIN(expected / STACKS_PER_WINDOW, MAX_STACK_EVERY));
	}
	return elapsed_ns < pace->window_ns && launches < MAX_LAUNCHES_PER_WINDOW;
}
