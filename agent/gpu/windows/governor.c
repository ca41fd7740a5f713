#include "agent/gpu/windows/governor.h"

#include <string.h>

#include "agent/gpu/windows/schedule.h"
#include "common/clock.h"
#include "common/macros.h"

/* The rest is left for what no timer sees: interrupts' entry, and the caches that we disturb. */
#define AIM 0.55
/* Windows keep this share of the budget whatever else takes, or profiles would just end. */
#define SMALLEST_SHARE 0.1
/* They keep this much while the whole still fits: shorter ones miss a job's few long kernels. */
#define USUAL_SMALLEST_SHARE 0.35
#define HIGHEST_AIM 0.9
#define STACKS_SHARE 0.25
#define CUT_FACTOR 2 /* a window may be cut once it has cost this many times its plan */
#define LIBRARY_SYNC_DIVISOR 3
#define FADE 0.75
#define SETTLING_WINDOWS 8 /* over which a balance is used up or paid back */
#define MAX_CREDIT_WINDOWS 4
#define MAX_DEBT_WINDOWS 64
#define SMALLEST_PLAN 0.125 /* of the allowance, while in debt */

#define FIRST_WINDOW_NS (100 * NS_PER_MS)
#define SHORTEST_WINDOW_NS (200 * NS_PER_US)
#define MAX_BLOCK_INTERVALS 64
#define RARE_CALLS_EVERY 8 /* a power of two */
/* These bound the agent's own time and memory. */
#define MAX_STACKS 512
#define MAX_EVENTS 32768
#define MAX_STACK_EVERY 4096

/* Until there are measurements: each counts as one. */
#define GUESSED_CALL_NS 2000
#define GUESSED_STACK_NS 15000

/* The median, so that one switch that was preempted changes nothing. */
static double switch_ns(const struct governor *governor)
{
	const uint64_t *ns = governor->switches_ns;

	return (double)MAX(MIN(ns[0], ns[1]), MIN(MAX(ns[0], ns[1]), ns[2]));
}

static bool is_too_short(const struct governor *governor, uint64_t intervals)
{
	return 2 * switch_ns(governor) > governor->allowance_ns * (double)intervals ||
	       (uint32_t)__builtin_ctzll(intervals) < governor->idle_windows;
}

/* Blocks start at multiples of their length, so that ranks with different ones stay together. */
static void begin_block(struct governor *governor, uint64_t number)
{
	uint64_t intervals = 1, earliest = governor->block_first + governor->block_intervals;

	while (intervals < MAX_BLOCK_INTERVALS && is_too_short(governor, intervals) &&
	       number - number % (2 * intervals) >= earliest)
		intervals *= 2;
	governor->block_first = number - number % intervals;
	governor->block_intervals = intervals;
}

void governor__expect(struct governor *governor, bool idle)
{
	if (governor->is_idle && !idle)
		governor->idle_windows = governor->block_intervals = 0;
	governor->is_idle = idle;
}

bool governor__is_due(struct governor *governor, uint64_t number, double steady_share,
		      uint64_t *first)
{
	const struct governor_options *options = &governor->options;
	double taken = steady_share / options->budget;
	double share = MAX(AIM - taken, MIN(HIGHEST_AIM - taken, USUAL_SMALLEST_SHARE));

	governor->allowance_ns =
		MAX(share, SMALLEST_SHARE) * options->budget * (double)options->interval_ns;
	if (number - governor->block_first >= governor->block_intervals)
		begin_block(governor, number);
	*first = governor->block_first;
	return schedule__is_chosen(number, governor->block_intervals);
}

static void divide(const struct governor *governor, double spend_ns, struct window_plan *plan)
{
	double call_ns = (governor->calls_ns + GUESSED_CALL_NS) / (governor->calls + 1);
	double stack_ns = (governor->stacks_ns + GUESSED_STACK_NS) / (governor->stacks + 1);
	double window_ns = (double)plan->window_ns, calls, stacks;

	if (governor->call_rate > 0)
		window_ns = MIN(window_ns,
				(1 - STACKS_SHARE) * spend_ns / (governor->call_rate * call_ns));
	if (governor->event_rate > 0)
		window_ns = MIN(window_ns, MAX_EVENTS / governor->event_rate);
	plan->window_ns = MIN(MAX((uint64_t)window_ns, SHORTEST_WINDOW_NS), plan->window_ns);
	calls = governor->call_rate * (double)plan->window_ns;
	stacks = MAX(spend_ns - calls * call_ns, STACKS_SHARE * spend_ns) /
		 MAX(stack_ns - call_ns, call_ns);
	plan->stack_every = 1 + (uint32_t)MIN(calls / MIN(stacks, MAX_STACKS), MAX_STACK_EVERY);
}

struct window_plan governor__plan(struct governor *governor, double chance)
{
	double allowance_ns = governor->allowance_ns * (double)governor->block_intervals;
	struct window_plan plan = { governor->options.max_window_ns, .stack_every = 1,
				    .sync_divisor = 1, .rare_weight = 1 };
	double balance_ns = MIN(MAX(governor->balance_ns, -MAX_DEBT_WINDOWS * allowance_ns),
				MAX_CREDIT_WINDOWS * allowance_ns);
	double spend_ns = MAX(allowance_ns - switch_ns(governor) + balance_ns / SETTLING_WINDOWS,
			      SMALLEST_PLAN * allowance_ns);

	governor->balance_ns = balance_ns + allowance_ns;
	governor->idle_windows += governor->is_idle;
	if (governor->has_rates)
		divide(governor, spend_ns, &plan);
	else
		plan.window_ns = MIN(plan.window_ns, FIRST_WINDOW_NS);
	plan.threshold_ns = 1 + (uint64_t)(CUT_FACTOR * spend_ns);
	plan.limit_ns = (uint64_t)MIN((double)plan.threshold_ns / chance, 0x1p62);
	return plan;
}

void governor__ration_rare_calls(const struct governor *governor, uint64_t number,
				 struct window_plan *plan)
{
	bool chosen = schedule__is_chosen(number, RARE_CALLS_EVERY * governor->block_intervals);

	plan->rare_weight = chosen ? RARE_CALLS_EVERY : 0;
}

void governor__favour_library(const struct governor *governor, struct window_plan *plan)
{
	if (governor->has_rates && plan->window_ns < governor->options.max_window_ns)
		plan->sync_divisor = LIBRARY_SYNC_DIVISOR;
}

static double follow_rate(const struct governor *governor, double rate, uint64_t count,
			  uint64_t traced_ns)
{
	double latest = (double)count / (double)traced_ns;

	return governor->has_rates ? FADE * rate + (1 - FADE) * latest : latest;
}

void governor__observe(struct governor *governor, const struct window_usage *usage)
{
	governor->balance_ns -=
		(double)(usage->calls_ns + usage->stacks_ns + usage->switch_ns + usage->waste_ns);
	memmove(governor->switches_ns + 1, governor->switches_ns,
		sizeof(governor->switches_ns) - sizeof(*governor->switches_ns));
	governor->switches_ns[0] = usage->switch_ns;
	if (!usage->traced_ns)
		return;
	governor->calls = FADE * governor->calls + (double)usage->calls;
	governor->calls_ns = FADE * governor->calls_ns + (double)usage->calls_ns;
	governor->stacks = FADE * governor->stacks + (double)usage->stacks;
	governor->stacks_ns = FADE * governor->stacks_ns + (double)usage->stacks_ns;
	governor->call_rate = follow_rate(governor, governor->call_rate,
					  usage->calls + usage->stacks, usage->traced_ns);
	governor->event_rate =
		follow_rate(governor, governor->event_rate, usage->events, usage->traced_ns);
	governor->has_rates = true;
}

double window_plan__weight(const struct window_plan *plan, uint64_t spent_ns)
{
	return spent_ns > plan->threshold_ns ? (double)spent_ns / (double)plan->threshold_ns : 1;
}
