#include "agent/waits/budget.h"

#include "common/clock.h"
#include "common/macros.h"

#define PERIOD_NS NS_PER_S
#define LONGEST_INTERVAL_NS (60 * NS_PER_S)
#define MOST_SHORTENING 0.5
#define MOST_LENGTHENING 4.0

struct wait_budget wait_budget__make(uint64_t stacks_per_s, uint64_t shortest_interval_ns,
				     uint64_t now_ns)
{
	return (struct wait_budget){ stacks_per_s, shortest_interval_ns,
				     .interval_ns = shortest_interval_ns, .since_ns = now_ns };
}

uint64_t wait_budget__adjust(struct wait_budget *budget, uint64_t now_ns)
{
	uint64_t elapsed_ns = now_ns - budget->since_ns;
	double factor;

	/* Two periods' worth is answered at once. Less may be what threads had saved up. */
	if (!elapsed_ns || (elapsed_ns < PERIOD_NS && budget->stacks < 2 * budget->stacks_per_s))
		return budget->interval_ns;
	factor = (double)budget->stacks * NS_PER_S / (double)elapsed_ns /
		 (double)budget->stacks_per_s;
	factor = MIN(MAX(factor, MOST_SHORTENING), MOST_LENGTHENING);
	budget->interval_ns = (uint64_t)((double)budget->interval_ns * factor);
	budget->interval_ns =
		MIN(MAX(budget->interval_ns, budget->shortest_interval_ns), LONGEST_INTERVAL_NS);
	budget->stacks = 0;
	budget->since_ns = now_ns;
	return budget->interval_ns;
}
