/*
 * budget.h - keeps the stacks of waits within a rate for the whole node, by setting the interval at
 * which each thread may take one. Threads that ask for less than that get all that they ask for.
 */
#ifndef LOCKSTEP_WAITS_BUDGET_H
#define LOCKSTEP_WAITS_BUDGET_H

#include <stdint.h>

struct wait_budget {
	uint64_t stacks_per_s, shortest_interval_ns;
	uint64_t interval_ns; /* the result */
	uint64_t stacks;      /* the caller counts them */
	uint64_t since_ns;
};

struct wait_budget wait_budget__make(uint64_t stacks_per_s, uint64_t shortest_interval_ns,
				     uint64_t now_ns);
/* Call it often. Returns the interval to use from now on. */
uint64_t wait_budget__adjust(struct wait_budget *budget, uint64_t now_ns);

#endif
