/* How a thread's samples and stacks of waits are fitted into the budget. */
#include "agent/overhead/throttle.h"
#include "bpf/waits_records.h"
#include "common/clock.h"
#include "tests/unit/unit.h"

#define BUDGET 0.005
#define STACK_NS 40000.0

static const struct throttle_options governed = { BUDGET, .keep_rate = false };

/* Reviews a thread that takes all the stacks that it may. Returns what it costs in the end. */
static double settle(const struct throttle_options *options, double fixed, double sampling,
		     struct thread_pace *pace)
{
	struct thread_load load = { fixed, sampling, STACK_NS / WAIT_USUAL_INTERVAL_NS, STACK_NS,
				    false };

	for (int review = 0; review < 5; review++) {
		assert_true(throttle__pace(options, &load, pace));
		load.wait_stacks = STACK_NS / (double)pace->wait_interval_ns;
	}
	return fixed + sampling / pace->sample_every + load.wait_stacks;
}

static void a_cheap_thread_keeps_its_pace(void **state UNUSED)
{
	struct thread_pace pace;

	assert_false(throttle__pace(
		&governed, &(struct thread_load){ 0.0002, 0.0004, 0.001, 10000, false }, &pace));
	assert_false(throttle__pace(&governed, &(struct thread_load){ 0 }, &pace));
}

static void stacks_of_waits_give_way_before_samples(void **state UNUSED)
{
	struct thread_pace pace;

	assert_true(settle(&governed, 0.0005, 0.0015, &pace) < 0.61 * BUDGET);
	assert_int_equal(pace.sample_every, 1);
	assert_in_range(pace.wait_interval_ns, 39 * NS_PER_MS, 41 * NS_PER_MS);
}

static void dear_samples_are_thinned_unless_the_user_chose_their_rate(void **state UNUSED)
{
	struct thread_pace pace;

	assert_true(settle(&governed, 0.0005, 0.009, &pace) < 0.61 * BUDGET);
	assert_int_equal(pace.sample_every, 5);
	settle(&(struct throttle_options){ BUDGET, .keep_rate = true }, 0.0005, 0.009, &pace);
	assert_int_equal(pace.sample_every, 1);
}

static void a_cost_that_cannot_be_shed_ends_no_profile(void **state UNUSED)
{
	struct thread_pace pace;

	settle(&governed, 0.05, 0.0004, &pace);
	assert_int_equal(pace.sample_every, 1);
	assert_in_range(pace.wait_interval_ns, 79 * NS_PER_MS, 81 * NS_PER_MS);
}

static void gpu_windows_come_before_stacks_of_waits(void **state UNUSED)
{
	struct thread_load load = { 0.0001, 0.00015, 0.002, STACK_NS, .has_windows = true };
	struct thread_pace pace;

	assert_true(throttle__pace(&governed, &load, &pace));
	assert_in_range(pace.wait_interval_ns, 53 * NS_PER_MS, 54 * NS_PER_MS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cheap_thread_keeps_its_pace),
		cmocka_unit_test(stacks_of_waits_give_way_before_samples),
		cmocka_unit_test(gpu_windows_come_before_stacks_of_waits),
		cmocka_unit_test(dear_samples_are_thinned_unless_the_user_chose_their_rate),
		cmocka_unit_test(a_cost_that_cannot_be_shed_ends_no_profile),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
