/* Which requests are admitted: targets, ids, conflicts and restarts. */
#include "tests/unit/agent/world.h"
#include "tests/unit/unit.h"

#define assert_state(id, state) assert_string_equal(world__text(id, "state"), state)
#define assert_refused(id, code)                                                                   \
	(assert_state(id, "refused"), assert_string_equal(world__text(id, "code"), code))

static size_t samples(const char *id, uint32_t pid)
{
	return world__recorded(id, pid, WIRE__KIND__KIND_SAMPLE).count;
}

static void targets_narrow_each_other(void **state UNUSED)
{
	world__send("'id':'a','job':'train','ranks':[1]");
	world__send("'id':'b','job':'train','pids':[20]");
	world__send("'id':'c','job':'train','nodes':['n2']");
	world__send("'id':'d','job':'ray','steps':1");
	world__run(3 * NS_PER_S);
	assert_true(samples("a", 11) && !samples("a", 10));
	assert_refused("b", STATUS_NO_MATCH);
	assert_null(world__status("c"));
	assert_refused("d", STATUS_NO_STEPS);
}

static void a_named_process_is_awaited_for_a_bounded_time(void **state UNUSED)
{
	world__send("'id':'a','process':'gcs_server','duration':'1s'");
	world__send("'id':'b','process':'gcs'");
	world__run(5 * NS_PER_S);
	assert_string_equal(world__text("a", "waiting_for"), "targets");
	world.processes.items[2].name = "gcs_server";
	world__run(6 * NS_PER_S);
	assert_int_equal(samples("a", 20), 100);
	assert_refused("b", STATUS_NO_MATCH);
}

static void only_chosen_nodes_record(void **state UNUSED)
{
	world__send("'id':'a','job':'train','cpu_nodes':1");
	world__send("'id':'b','job':'ray','cpu_nodes':1");
	world__run(NS_PER_S);
	assert_int_equal(world.collecting, 0);
	world__send("'type':'assign','id':'a','nodes':['n1']");
	world__send("'type':'assign','id':'b','nodes':['n2']");
	world__run(3 * NS_PER_S);
	assert_int_equal(samples("a", 10), 200);
	assert_refused("b", STATUS_NOT_CHOSEN);
	assert_int_equal(samples("b", 20), 0);
}

static void a_repeated_start_changes_nothing(void **state UNUSED)
{
	const json_t *result;

	world__send("'id':'a','job':'train','duration':'1s'");
	world__run(NS_PER_S / 2);
	world__send("'id':'a','job':'train','duration':'9s'");
	world__run(NS_PER_S);
	result = world__status("a");
	world__send("'id':'a','job':'train','duration':'9s'");
	world__run(NS_PER_S);
	assert_ptr_not_equal(world__status("a"), result);
	assert_true(json_equal(world__status("a"), result));
	assert_int_equal(samples("a", 10), 100);
}

static void a_stop_with_another_id_is_ignored(void **state UNUSED)
{
	world__send("'id':'a','job':'train','until_stopped':true");
	world__send("'type':'stop','id':'b'");
	world__run(NS_PER_S);
	assert_state("a", "recording");
	assert_string_equal(world__text("b", "type"), "ignored");
	assert_contains(world__text("a", "warnings"), "a stop for b was ignored");
}

static void a_busy_or_scheduled_target_is_refused(void **state UNUSED)
{
	world__send("'id':'a','job':'train','ranks':[0]");
	world__send("'id':'b','job':'ray','start_time':1700001100");
	world__send("'id':'c','job':'train'");
	world__send("'id':'d','job':'ray'");
	world__send("'id':'e','job':'train','type':'stacks'");
	assert_refused("c", STATUS_BUSY);
	assert_contains(world__text("c", "reason"), "busy with capture a");
	assert_contains(world__text("d", "reason"), "scheduled for capture b");
	assert_state("e", "done");
	assert_int_equal(world.collecting, 1);
}

static void a_preempted_capture_is_closed_and_kept(void **state UNUSED)
{
	world__send("'id':'a','job':'train','duration':'9s'");
	world__run(NS_PER_S);
	world__send("'id':'b','job':'train','duration':'1s','preempt':true");
	world__run(2 * NS_PER_S);
	assert_state("a", "done");
	assert_contains(world__text("a", "warnings"), "b pre-empted it");
	assert_int_equal(samples("a", 10), 100);
	assert_int_equal(samples("b", 10), 100);
}

static void a_request_that_does_not_run_preempts_nothing(void **state UNUSED)
{
	world__send("'id':'a','job':'ray','until_stopped':true");
	world__send("'id':'stepless','job':'ray','steps':1,'preempt':true");
	world__send("'id':'unchosen','job':'ray','cpu_nodes':1,'preempt':true");
	world__run(NS_PER_S);
	world__send("'type':'assign','id':'unchosen','nodes':['n2']");
	world__send("'id':'chosen','job':'ray','cpu_nodes':1,'preempt':true");
	world__run(NS_PER_S);
	assert_refused("stepless", STATUS_NO_STEPS);
	assert_refused("unchosen", STATUS_NOT_CHOSEN);
	assert_state("a", "recording");
	world__send("'type':'assign','id':'chosen','nodes':['n1']");
	world__run(3 * NS_PER_S);
	assert_contains(world__text("a", "warnings"), "chosen pre-empted it");
	assert_int_equal(samples("a", 20), 200);
	assert_int_equal(samples("chosen", 20), 200);
}

static void enter(size_t process)
{
	static const char text[] =
		"{\"version\":1,\"id\":\"own\",\"job\":\"train\",\"until_stopped\":true}";
	struct request_error error;

	machine__enter(world.machine,
		       request__parse(text, strlen(text), world.now_ns + WORLD_OFFSET_NS, &error),
		       &world.processes.items[process], world.now_ns);
}

static void processes_share_their_own_capture_and_preempt(void **state UNUSED)
{
	world__send("'id':'a','job':'train','duration':'9s'");
	world__run(NS_PER_S);
	for (uint32_t i = 0; i < 2; i++) {
		enter(i);
		world__run(NS_PER_S);
		machine__leave(world.machine, "own", 10 + i, world.now_ns - 100 * NS_PER_MS);
		world__run(NS_PER_S);
		assert_state("own", "done");
		assert_int_equal(samples("own", 10 + i), 90);
	}
	assert_contains(world__text("a", "warnings"), "own pre-empted it");
	assert_int_equal(world.sent.batches.items[world.sent.batches.count - 1]->timeline->chunk,
			 1);
}

static void a_rank_that_uses_an_id_of_an_earlier_run_is_warned(void **state UNUSED)
{
	static const size_t order[] = { 0, 1, 1 };

	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		struct candidate *process = &world.processes.items[order[i]];

		assert_string_equal(world__text("own", "warnings"), "");
		process->pid += 100;
		enter(order[i]);
		world__run(NS_PER_S);
		machine__leave(world.machine, "own", process->pid, world.now_ns);
		world__run(NS_PER_S);
	}
	assert_contains(world__text("own", "warnings"), "an earlier process used the same run_id");
}

static void a_restart_runs_nothing_twice_and_nothing_expired(void **state UNUSED)
{
	static const char *const topic[] = {
		"'id':'done','job':'ray','duration':'1s','expires':1700009999",
		"'id':'cut','job':'train','ranks':[0],'duration':'200s','expires':1700009999",
		"'id':'later','job':'train','ranks':[1],'start_time':1700001100",
	};

	for (size_t i = 0; i < ARRAY_SIZE(topic); i++)
		world__send(topic[i]);
	world__run(90 * NS_PER_S);
	world__restart();
	for (size_t i = 0; i < ARRAY_SIZE(topic); i++)
		world__send_at(topic[i], WORLD_START_NS);
	world__send_at("'id':'expired','job':'ray'", WORLD_START_NS);
	world__run(20 * NS_PER_S);
	assert_int_equal(samples("done", 20), 100);
	assert_state("cut", "failed");
	assert_int_equal(samples("later", 11), 200);
	assert_null(world__status("expired"));
}

static void bad_requests_are_refused_with_the_cause(void **state UNUSED)
{
	world__send("'id':'a','job':'train','path':'/etc/passwd'");
	assert_refused("a", STATUS_INVALID);
	assert_contains(world__text("a", "reason"), "\"path\" is unknown");
	world__send("'id':'b','job':'train','expires':5");
	assert_refused("b", STATUS_EXPIRED);
	world__send("'id':'c','job':'train'");
	world__send("'id':'c','job':7");
	assert_state("c", "recording");
	assert_contains(world__text("", "reason"), "\"job\" must be a string");
}

static void the_agents_own_capture_runs_until_it_stops(void **state UNUSED)
{
	assert_int_equal(machine__capture_all(world.machine, "all"), 0);
	world__run(400 * NS_PER_S);
	machine__shut_down(world.machine);
	assert_state("all", "done");
	assert_string_equal(world__text("all", "warnings"), "");
	assert_int_equal(samples("all", 20), 40000);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, world__set_up, world__tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(targets_narrow_each_other),
		TEST(a_named_process_is_awaited_for_a_bounded_time),
		TEST(only_chosen_nodes_record),
		TEST(a_repeated_start_changes_nothing),
		TEST(a_stop_with_another_id_is_ignored),
		TEST(a_busy_or_scheduled_target_is_refused),
		TEST(a_preempted_capture_is_closed_and_kept),
		TEST(a_request_that_does_not_run_preempts_nothing),
		TEST(a_rank_that_uses_an_id_of_an_earlier_run_is_warned),
		TEST(processes_share_their_own_capture_and_preempt),
		TEST(a_restart_runs_nothing_twice_and_nothing_expired),
		TEST(bad_requests_are_refused_with_the_cause),
		TEST(the_agents_own_capture_runs_until_it_stops),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
