/* The governor, the gate and the scaling together, against simulated jobs. All runs repeat exactly.
 */
#include <math.h>
#include <stdlib.h>

#include "agent/gpu/windows/contention.h"
#include "agent/gpu/windows/extent.h"
#include "agent/gpu/windows/schedule.h"
#include "common/clock.h"
#include "common/macros.h"
#include "common/window_gate.h"
#include "tests/unit/unit.h"

#define INTERVAL_NS (2 * NS_PER_S)
#define FIRST_NUMBER 850000000
#define BUDGET 0.005
#define CALL_NS 2500
#define STACK_NS 20000

/* In its own time, it launches every gap_ns during the first busy_ns of each period. */
struct job {
	uint64_t period_ns, busy_ns, gap_ns;
	uint64_t switch_ns;
	double steady_share;
};

struct run {
	struct governor governor;
	uint64_t number, windows, cuts;
	unsigned short random[3];
	double intervals, launches, by_stacks, late_half, cost_ns, costliest_ns;
};

static struct run start_run(void)
{
	return (struct run){ .governor.options = { BUDGET, INTERVAL_NS, 400 * NS_PER_MS },
			     .number = FIRST_NUMBER };
}

static uint64_t next_launch(const struct job *job, uint64_t time_ns)
{
	uint64_t within_ns = time_ns % job->period_ns;
	uint64_t next_ns = (within_ns / job->gap_ns + 1) * job->gap_ns;

	return time_ns - within_ns +
	       (next_ns <= job->busy_ns ? next_ns : job->period_ns + job->gap_ns);
}

static void trace_window(struct run *run, const struct job *job, const struct window_plan *plan)
{
	uint64_t start_ns = schedule__next_start(run->number * INTERVAL_NS - 1, INTERVAL_NS);
	struct window_usage usage = { .switch_ns = job->switch_ns };
	double launches = 0, by_stacks = 0, late_half = 0, scale;
	uint64_t own_ns = next_launch(job, start_ns), last_ns = start_ns, spent_ns = 0;
	struct window_extent extent;

	/* The job is bound by its launches: each cost delays all that follow. */
	for (; window_gate__is_open(own_ns + spent_ns, start_ns + plan->window_ns, spent_ns,
				    spent_ns, plan->limit_ns);
	     last_ns = own_ns, own_ns = next_launch(job, own_ns)) {
		uint32_t every = window_gate__stack_every(plan->stack_every, usage.events++);
		double weight = window_plan__weight(plan, spent_ns);
		bool has_stack = erand48(run->random) * every < 1;

		launches += weight;
		by_stacks += has_stack ? weight * every : 0;
		late_half += (own_ns - 1) % job->period_ns >= job->busy_ns / 2 ? weight : 0;
		*(has_stack ? &usage.stacks : &usage.calls) += 1;
		*(has_stack ? &usage.stacks_ns : &usage.calls_ns) += has_stack ? STACK_NS : CALL_NS;
		spent_ns = usage.calls_ns + usage.stacks_ns;
	}
	extent = (struct window_extent){ start_ns, start_ns + plan->window_ns + spent_ns, spent_ns,
					 spent_ns >= plan->limit_ns };
	if (extent.is_cut)
		extent.end_ns = last_ns + spent_ns;
	usage.traced_ns = window_extent__traced_ns(&extent, plan);
	governor__observe(&run->governor, &usage);
	scale = window_extent__scale(&extent, plan,
				     run->governor.block_intervals * INTERVAL_NS + spent_ns);
	run->launches += scale * launches;
	run->by_stacks += scale * by_stacks;
	run->late_half += scale * late_half;
	run->intervals += (double)run->governor.block_intervals;
	run->cost_ns += (double)(spent_ns + job->switch_ns);
	run->costliest_ns = fmax(run->costliest_ns, (double)spent_ns);
	run->windows++;
	run->cuts += extent.is_cut;
}

static void simulate(struct run *run, const struct job *job, uint64_t intervals)
{
	for (uint64_t end = run->number + intervals, first; run->number < end; run->number++) {
		struct window_plan plan;

		if (!governor__is_due(&run->governor, run->number, job->steady_share, &first))
			continue;
		plan = governor__plan(&run->governor, schedule__chance(run->number));
		trace_window(run, job, &plan);
	}
}

static void assert_between(double value, double low, double high)
{
	if (value < low || value > high)
		fail_msg("%g is not from %g to %g", value, low, high);
}

static double share(const struct run *run)
{
	return run->cost_ns / (run->intervals * INTERVAL_NS);
}

static struct run check_job(struct job job, uint64_t intervals, double tolerance)
{
	uint64_t per_period = job.busy_ns / job.gap_ns;
	struct run run = start_run();
	double truth;

	simulate(&run, &job, intervals);
	truth = run.intervals * INTERVAL_NS / (double)job.period_ns * (double)per_period;
	assert_between(run.launches / truth, 1 - tolerance, 1 + tolerance);
	assert_between(run.by_stacks / truth, 1 - tolerance, 1 + tolerance);
	assert_between(run.late_half / truth, 0.5 - tolerance, 0.5 + tolerance);
	assert_between(share(&run) + job.steady_share, 0, BUDGET);
	return run;
}

static void a_loop_that_the_probes_slow_is_counted_in_full(UNUSED void **state)
{
	for (uint64_t gap_ns = 2000; gap_ns <= 50000; gap_ns *= 5) {
		struct run run = check_job((struct job){ NS_PER_MS, NS_PER_MS, .gap_ns = gap_ns },
					   2000, 0.01);

		assert_between(share(&run), BUDGET / 2, BUDGET);
	}
}

static void a_job_whose_period_is_the_interval_is_seen_at_every_phase(UNUSED void **state)
{
	check_job((struct job){ INTERVAL_NS, INTERVAL_NS / 4, .gap_ns = 250000 }, 10000, 0.02);
}

static void bursts_that_cut_windows_are_counted_in_full(UNUSED void **state)
{
	struct run run = check_job((struct job){ INTERVAL_NS, 100 * NS_PER_MS, .gap_ns = 4000 },
				   40000, 0.05);

	assert_between((double)run.cuts, 400, 40000);
}

static void a_jump_in_the_rate_is_cut_and_paid_back(UNUSED void **state)
{
	const struct job slow = { NS_PER_S, NS_PER_S, .gap_ns = 10 * NS_PER_MS };
	const struct job fast = { NS_PER_S, NS_PER_S, .gap_ns = 5000 };
	const double uncut_ns = 400.0 * NS_PER_MS / 5000 * CALL_NS;
	struct run run = start_run();
	double jumps_ns = 0;

	for (int jump = 0; jump < 100; jump++) {
		simulate(&run, &slow, 60);
		run.costliest_ns = 0;
		simulate(&run, &fast, 60);
		jumps_ns += run.costliest_ns;
	}
	assert_between((double)run.cuts, 80, 1000);
	assert_between(jumps_ns / 100, 0, uncut_ns / 2);
	assert_between(share(&run), 0, BUDGET / 2);
}

static void other_work_shortens_the_windows(UNUSED void **state)
{
	struct run run = check_job(
		(struct job){ NS_PER_MS, NS_PER_MS, 10000, .steady_share = 0.003 }, 2000, 0.03);

	assert_between(share(&run), 0.001, 0.0016);
	run = check_job((struct job){ NS_PER_MS, NS_PER_MS, 10000, .steady_share = 0.0042 }, 2000,
			0.03);
	assert_between(share(&run), 0.0002, 0.0006);
}

static void dear_switching_makes_windows_rarer(UNUSED void **state)
{
	struct job job = { 8 * INTERVAL_NS, 3 * INTERVAL_NS, NS_PER_MS,
			   .switch_ns = 20 * NS_PER_MS };
	struct run run = check_job(job, 40000, 0.05);

	assert_between((double)run.windows, 5000, 5010);
}

static void an_idle_process_gets_ever_rarer_windows_until_it_works(UNUSED void **state)
{
	const struct job job = { NS_PER_S, NS_PER_S, .gap_ns = 100 * NS_PER_MS };
	struct run run = start_run();

	governor__expect(&run.governor, true);
	simulate(&run, &job, 6403);
	assert_between((double)run.windows, 100, 110);
	run.windows = 0;
	governor__expect(&run.governor, false);
	simulate(&run, &job, 10);
	assert_int_equal(run.windows, 10);
}

static void rare_calls_are_probed_seldom_and_weighted_to_match(UNUSED void **state)
{
	for (uint64_t intervals = 1; intervals <= 64; intervals *= 4) {
		const struct governor governor = { .block_intervals = intervals };
		uint64_t windows = 0, probed = 0, weights = 0;

		for (uint64_t number = 0; number < 4096; number++) {
			struct window_plan plan;

			if (!schedule__is_chosen(number, intervals))
				continue;
			governor__ration_rare_calls(&governor, number, &plan);
			windows++;
			probed += plan.rare_weight > 0;
			weights += plan.rare_weight;
		}
		assert_int_equal(weights, windows);
		assert_int_equal(8 * probed, windows);
	}
}

static void a_slow_job_gets_whole_windows_and_every_stack(UNUSED void **state)
{
	struct run run =
		check_job((struct job){ NS_PER_S, NS_PER_S, .gap_ns = 2 * NS_PER_MS }, 100, 0.01);
	struct window_plan plan = governor__plan(&run.governor, 1);

	assert_int_equal(plan.window_ns, 400 * NS_PER_MS);
	assert_int_equal(plan.stack_every, 1);
	assert_int_equal(run.cuts, 0);
}

static void rare_windows_coincide_with_frequent_ones_and_none_overlap(UNUSED void **state)
{
	uint64_t start_ns = schedule__next_start(FIRST_NUMBER * INTERVAL_NS, INTERVAL_NS),
		 chosen = 0;

	for (uint64_t number = FIRST_NUMBER; number < FIRST_NUMBER + 6400; number++) {
		uint64_t next_ns = schedule__next_start(start_ns, INTERVAL_NS);

		assert_true(next_ns - start_ns > INTERVAL_NS / SCHEDULE_WINDOW_DIVISOR);
		start_ns = next_ns;
		chosen += schedule__is_chosen(number, 64);
		assert_true(!schedule__is_chosen(number, 64) || schedule__is_chosen(number, 4));
	}
	assert_int_equal(chosen, 100);
}

/* A thread that has `usual` of a CPU, and `traced` of one in windows, launches as fast as it can.
 */
static double counted_under_load(double usual, double traced)
{
	const uint64_t window_ns = 50 * NS_PER_MS, lag_ns = 2 * NS_PER_MS;
	const double in_window_ns = traced * (double)(window_ns + lag_ns) - (double)lag_ns;
	const double rest_ns = (double)(INTERVAL_NS - window_ns - lag_ns);
	struct queue_reading reading = { .tid = 1 };
	struct contention contention = { 0 };

	for (int window = 0; window < 100; window++) {
		contention__open(&contention, reading, lag_ns);
		reading.time_ns += window_ns + lag_ns;
		reading.queued_ns += (uint64_t)((1 - traced) * (double)(window_ns + lag_ns));
		reading.running_ns = reading.time_ns - reading.queued_ns;
		contention__close(&contention, reading);
		reading.time_ns += (uint64_t)rest_ns;
		reading.queued_ns += (uint64_t)((1 - usual) * rest_ns);
		reading.running_ns = reading.time_ns - reading.queued_ns;
	}
	return in_window_ns * (double)(INTERVAL_NS - lag_ns) / (double)window_ns *
	       contention__factor(&contention) / (in_window_ns + usual * rest_ns);
}

static void a_thread_that_competes_for_its_cpu_is_counted_in_full(UNUSED void **state)
{
	assert_between(counted_under_load(1, 1), 0.999, 1.001);
	assert_between(counted_under_load(1, 0.7), 0.99, 1.01);
	assert_between(counted_under_load(0.15, 0.12), 0.97, 1.01);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_loop_that_the_probes_slow_is_counted_in_full),
		cmocka_unit_test(a_job_whose_period_is_the_interval_is_seen_at_every_phase),
		cmocka_unit_test(bursts_that_cut_windows_are_counted_in_full),
		cmocka_unit_test(a_jump_in_the_rate_is_cut_and_paid_back),
		cmocka_unit_test(other_work_shortens_the_windows),
		cmocka_unit_test(a_thread_that_competes_for_its_cpu_is_counted_in_full),
		cmocka_unit_test(dear_switching_makes_windows_rarer),
		cmocka_unit_test(an_idle_process_gets_ever_rarer_windows_until_it_works),
		cmocka_unit_test(rare_calls_are_probed_seldom_and_weighted_to_match),
		cmocka_unit_test(a_slow_job_gets_whole_windows_and_every_stack),
		cmocka_unit_test(rare_windows_coincide_with_frequent_ones_and_none_overlap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
