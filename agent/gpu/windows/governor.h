/*
 * governor.h - plans one process's always-on windows so that they fit the overhead budget, from
 * what the earlier ones were measured to cost. Pure: it reads no clock and draws no random number.
 *
 * Everything about a window is settled before it opens, so no choice here can bias its totals.
 */
#ifndef LOCKSTEP_GOVERNOR_H
#define LOCKSTEP_GOVERNOR_H

#include <stdbool.h>
#include <stdint.h>

#define GOVERNOR_SWITCH_SAMPLES 3

struct governor_options {
	double budget; /* a share of one thread's time */
	uint64_t interval_ns, max_window_ns;
};

/*
 * A window is cut short once it has cost limit_ns. That limit is random, such that an event which
 * comes after a cost of X is traced with a chance of threshold_ns / X. Weighting it by the inverse
 * keeps totals unbiased, which stopping at a fixed cost or count would not.
 */
struct window_plan {
	uint64_t window_ns; /* of the workload's own time: what tracing takes from it is added */
	uint64_t threshold_ns, limit_ns;
	uint32_t stack_every;  /* one launch in this many, at random */
	uint32_t sync_divisor; /* blocking calls are traced for the first 1/N of the window */
	uint32_t rare_weight;  /* of the rare ones among them; 0 if those are not probed */
};

struct window_usage {
	uint64_t traced_ns;           /* of the workload's own time */
	uint64_t calls, calls_ns;     /* traced without a stack, and their cost */
	uint64_t stacks, stacks_ns;   /* likewise, with one */
	uint64_t events;              /* that the agent had to keep */
	uint64_t switch_ns, waste_ns; /* opening and closing it; traps outside it */
};

/* Set the first field and zero the rest. */
struct governor {
	struct governor_options options;

	bool has_rates;
	double call_rate, event_rate;              /* per nanosecond, lately */
	double calls, calls_ns, stacks, stacks_ns; /* fading sums */
	uint64_t switches_ns[GOVERNOR_SWITCH_SAMPLES];
	double allowance_ns; /* for each interval */
	double balance_ns;   /* allowances less costs */
	uint64_t block_first, block_intervals;
	bool is_idle;
	uint32_t idle_windows;
};

/* While the process is not expected to use the GPU, each window doubles the time to the next. */
void governor__expect(struct governor *governor, bool idle);
/*
 * Whether the interval with this number has a window. When switching is dear, one window stands for
 * a block of intervals, which starts at *first. `steady_share` is what other work takes.
 */
bool governor__is_due(struct governor *governor, uint64_t number, double steady_share,
		      uint64_t *first);
/* For a window that is due. `chance` is uniform over (0, 1]. */
struct window_plan governor__plan(struct governor *governor, double chance);
/* Leaves the rare blocking calls to one window in several, at random. */
void governor__ration_rare_calls(const struct governor *governor, uint64_t number,
				 struct window_plan *plan);
/* For a window that the library traces: it need not be as short as the probes' cost would make it.
 */
void governor__favour_library(const struct governor *governor, struct window_plan *plan);
void governor__observe(struct governor *governor, const struct window_usage *usage);

/* How many events one stands for that came when the window had cost `spent_ns`. */
double window_plan__weight(const struct window_plan *plan, uint64_t spent_ns);

#endif
