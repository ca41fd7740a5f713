/* When a capture starts and ends, and what it holds. */
#include "tests/unit/agent/world.h"
#include "tests/unit/unit.h"

#define assert_state(id, state) assert_string_equal(world__text(id, "state"), state)

static struct recorded samples(const char *id, uint32_t pid)
{
	return world__recorded(id, pid, WIRE__KIND__KIND_SAMPLE);
}

static void assert_steps(uint32_t pid, int64_t first, int64_t count)
{
	struct recorded steps = world__recorded("a", pid, WIRE__KIND__KIND_STEP);

	assert_int_equal(steps.count, count);
	assert_int_equal(steps.first_number, first);
	assert_int_equal(steps.last_number, first + count - 1);
	assert_int_equal(samples("a", pid).first_ns, steps.first_ns);
	assert_int_equal(samples("a", pid).count, count * WORLD_STEP_NS / WORLD_TICK_NS);
}

static void a_timed_start_drops_its_warm_up(void **state UNUSED)
{
	world__send("'id':'a','job':'train','start_time':1700001005,'warmup':'2s','duration':'1s'");
	world__run(2 * NS_PER_S);
	assert_state("a", "accepted");
	assert_int_equal(world.collecting, 0);
	world__run(2 * NS_PER_S);
	assert_state("a", "warming_up");
	assert_int_equal(world.collecting, 2);
	world__run(1500 * NS_PER_MS);
	assert_state("a", "recording");
	world__run(NS_PER_S);
	assert_state("a", "done");
	assert_int_equal(world.collecting, 0);
	assert_int_equal(samples("a", 10).first_ns, WORLD_START_NS + 5 * NS_PER_S);
	assert_int_equal(samples("a", 11).count, 100);
	assert_int_equal(samples("a", 20).count, 0);
}

static void a_passed_start_step_is_rounded_up(void **state UNUSED)
{
	world__send(
		"'id':'a','job':'train','start_step':8,'warmup_steps':5,'round_up':100,'steps':3");
	assert_int_equal(json_integer_value(json_object_get(world__status("a"), "first_step")),
			 100);
	world__send("'type':'assign','id':'a','start_step':100");
	world__run((94 - 9) * WORLD_STEP_NS + 90 * NS_PER_MS);
	assert_state("a", "accepted");
	world__run(WORLD_STEP_NS);
	assert_int_equal(world.processes.items[0].step, 95);
	assert_state("a", "warming_up");
	world__run(2 * NS_PER_S);
	assert_state("a", "done");
	assert_steps(10, 100, 3);
	assert_steps(11, 100, 3);
}

static void the_chosen_steps_are_kept_however_late_the_choice_comes(void **state UNUSED)
{
	world.processes.items[1].step = 7;
	world__send("'id':'a','job':'train','steps':3");
	assert_string_equal(world__text("a", "waiting_for"), "assign");
	world__run(5 * NS_PER_S);
	world__send("'type':'assign','id':'a','start_step':12");
	world__run(NS_PER_S);
	assert_state("a", "done");
	assert_steps(10, 12, 3);
	assert_steps(11, 12, 3);
}

static void with_no_collector_the_node_chooses_and_says_so(void **state UNUSED)
{
	world__send("'id':'a','job':'train','steps':2");
	world__run(REQUEST_ASSIGN_NS + NS_PER_S);
	assert_state("a", "done");
	assert_contains(world__text("a", "warnings"), "no collector");
	assert_steps(10, 10, 2);
}

static void a_process_without_steps_follows_those_with_them(void **state UNUSED)
{
	world__send("'id':'a','nodes':['n1'],'steps':2");
	world__send("'type':'assign','id':'a','start_step':11");
	world__run(2 * NS_PER_S);
	assert_steps(10, 11, 2);
	assert_int_equal(samples("a", 20).count, 20);
}

static void the_past_is_captured_even_of_a_process_that_has_ended(void **state UNUSED)
{
	world__run(40 * NS_PER_S);
	world.processes.items[1].exited = true;
	world__send("'id':'a','job':'train','ago':'30s','duration':'5s'");
	assert_state("a", "done");
	assert_int_equal(samples("a", 11).first_ns, WORLD_START_NS + 10 * NS_PER_S);
	assert_int_equal(samples("a", 11).count, 500);
	assert_string_equal(world__text("a", "warnings"), "");
}

static void a_past_that_did_not_fit_is_reported(void **state UNUSED)
{
	world__run(70 * NS_PER_S);
	world__send("'id':'a','job':'train','ago':'60s'");
	world__run(NS_PER_S);
	assert_contains(world__text("a", "warnings"), "memory of CPU samples was full");
}

static void a_pause_leaves_a_marked_hole(void **state UNUSED)
{
	world__send("'id':'a','job':'train','until_stopped':true");
	world__run(NS_PER_S);
	world__send("'type':'pause','id':'a'");
	assert_int_equal(world.collecting, 0);
	world__run(5 * NS_PER_S);
	world__send("'type':'resume','id':'a'");
	world__run(NS_PER_S);
	world__send("'type':'stop'");
	world__run(NS_PER_S);
	assert_state("a", "done");
	assert_int_equal(samples("a", 10).count, 200);
	assert_int_equal(world__recorded("a", 10, WIRE__KIND__KIND_PAUSE).count, 1);
}

static void the_caps_end_a_capture(void **state UNUSED)
{
	world__send("'id':'a','job':'train','until_stopped':true,'max_duration':'3s'");
	world__send("'id':'b','job':'ray','until_stopped':true,'max_size':'2K'");
	world__run(60 * NS_PER_S);
	assert_contains(world__text("a", "warnings"), "max_duration");
	assert_int_equal(samples("a", 10).last_ns, WORLD_START_NS + 3 * NS_PER_S - WORLD_TICK_NS);
	assert_state("b", "done");
	assert_contains(world__text("b", "warnings"), "max_size");
}

static void a_kernel_that_runs_after_the_end_stays_with_its_launch(void **state UNUSED)
{
	struct event launch = { .kind = WIRE__KIND__KIND_LAUNCH, .correlation = 5 };
	struct event kernel = { .kind = WIRE__KIND__KIND_KERNEL, .correlation = 5 };

	world__send("'id':'a','job':'train','duration':'1s'");
	world__run(NS_PER_S);
	launch.start_ns = world.now_ns - 1;
	kernel.start_ns = world.now_ns + NS_PER_MS;
	world__emit(10, launch);
	world__emit(10, kernel);
	kernel.correlation = 6;
	world__emit(10, kernel);
	world__run(NS_PER_S);
	assert_int_equal(world__recorded("a", 10, WIRE__KIND__KIND_KERNEL).count, 1);
}

static void a_rank_that_dies_does_not_hold_the_capture_open(void **state UNUSED)
{
	world__send("'id':'a','job':'train','steps':5");
	world__send("'type':'assign','id':'a','start_step':10");
	world__run(3 * WORLD_STEP_NS);
	world.processes.items[1].exited = true;
	machine__exit(world.machine, 11);
	world__run(NS_PER_S);
	assert_state("a", "done");
	assert_contains(world__text("a", "warnings"), "process 11 ended");
	assert_steps(10, 10, 5);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, world__set_up, world__tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_timed_start_drops_its_warm_up),
		TEST(a_passed_start_step_is_rounded_up),
		TEST(the_chosen_steps_are_kept_however_late_the_choice_comes),
		TEST(with_no_collector_the_node_chooses_and_says_so),
		TEST(a_process_without_steps_follows_those_with_them),
		TEST(the_past_is_captured_even_of_a_process_that_has_ended),
		TEST(a_past_that_did_not_fit_is_reported),
		TEST(a_pause_leaves_a_marked_hole),
		TEST(the_caps_end_a_capture),
		TEST(a_kernel_that_runs_after_the_end_stays_with_its_launch),
		TEST(a_rank_that_dies_does_not_hold_the_capture_open),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
