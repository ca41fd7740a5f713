/* A process's progress in its communicators, and the arithmetic of CPU quotas. */
#include <stdio.h>

#include "agent/vitals/progress.h"
#include "agent/vitals/throttling.h"
#include "tests/unit/unit.h"

#define NOBODY_IS_QUIET 0
#define ALL_ARE_QUIET UINT64_MAX

static struct pool *pool;
static struct progress progress;
static struct tables *tables;
static Wire__Batch batch;
static uint64_t now_ns;

static int set_up(void **state UNUSED)
{
	pool = pool__new();
	tables = tables__new(pool, 0);
	return 0;
}

static int tear_down(void **state UNUSED)
{
	tables__free(tables);
	progress__clear(&progress);
	pool__sweep(pool);
	assert_int_equal(pool__bytes(pool), 0);
	pool__free(pool);
	return 0;
}

static struct event call(const char *backend, int communicator, const char *operation,
			 int64_t sequence)
{
	struct collective_detail detail = { .rank = 1, .peer = -1, .size = 4 };
	char text[COLLECTIVE_DETAIL_BYTES];
	struct event event = { .name = pool__string(pool, operation),
			       .start_ns = ++now_ns,
			       .number = sequence };

	collective__set_word(detail.backend, backend, SIZE_MAX);
	snprintf(detail.communicator, sizeof(detail.communicator), "%016x", communicator);
	collective_detail__write(&detail, text);
	event.detail = pool__string(pool, text);
	assert_int_equal(progress__add_call(&progress, &event, &detail), 0);
	pool__sweep(pool);
	return event;
}

static Wire__Vitals written(uint64_t quiet_ns)
{
	Wire__Vitals vitals = WIRE__VITALS__INIT;

	tables__free(tables);
	tables = tables__new(pool, 0);
	progress__write(&progress, quiet_ns, tables, &vitals);
	assert_int_equal(tables__attach(tables, &batch), 0);
	return vitals;
}

static void only_a_quiet_process_tells_its_earlier_calls(void **state UNUSED)
{
	const Wire__Progress *lane;

	for (int i = 0; i < 100; i++)
		call("nccl", 1, i == 90 ? "AllGather" : "AllReduce", i);
	lane = written(NOBODY_IS_QUIET).progress[0];
	assert_int_equal(lane->count, 100);
	assert_int_equal(lane->n_calls, 1);
	assert_int_equal(lane->calls[0]->sequence, 99);

	lane = written(ALL_ARE_QUIET).progress[0];
	assert_int_equal(lane->n_calls, PROGRESS_CALLS_KEPT);
	for (int i = 0; i < PROGRESS_CALLS_KEPT; i++)
		assert_int_equal(lane->calls[i]->sequence, 100 - PROGRESS_CALLS_KEPT + i);
	assert_string_equal(batch.strings[lane->calls[22]->operation], "AllGather");
}

static void sends_do_not_hide_the_latest_collective(void **state UNUSED)
{
	call("nccl", 1, "AllReduce", 7);
	for (size_t sends = 1; sends < 40; sends++) {
		const Wire__Progress *lane;

		call("nccl", 1, "Send", COLLECTIVE_NO_SEQUENCE);
		lane = written(NOBODY_IS_QUIET).progress[0];
		assert_int_equal(lane->n_calls, 2);
		assert_int_equal(lane->calls[0]->sequence, 7);
		lane = written(ALL_ARE_QUIET).progress[0];
		assert_int_equal(lane->n_calls, MIN(sends, PROGRESS_CALLS_KEPT) + 1);
		assert_int_equal(lane->calls[0]->sequence, 7);
	}
}

static void gaps_and_finished_kernels_belong_to_one_communicator(void **state UNUSED)
{
	struct event transfer = call("nccl", 1, "AllReduce", 5);
	Wire__Vitals vitals;

	call("nccl", 2, "AllReduce", 9);
	call("gloo", 3, "Barrier", 0);
	progress__add_transfer(&progress, &transfer);
	progress__note_gap(&progress, "gloo");
	vitals = written(NOBODY_IS_QUIET);
	assert_int_equal(vitals.progress[0]->finished_sequence, 5);
	assert_int_equal(vitals.progress[1]->finished_sequence, -1);
	assert_false(vitals.progress[0]->gap);
	assert_true(vitals.progress[2]->gap);

	call("gloo", 3, "Barrier", 4);
	assert_false(written(NOBODY_IS_QUIET).progress[2]->gap);
}

static void a_busy_communicator_outlasts_many_short_lived_ones(void **state UNUSED)
{
	Wire__Vitals vitals;

	for (int i = 1; i <= 500; i++) {
		call("nccl", 0, "AllReduce", i);
		call("nccl", i, "Broadcast", 0);
	}
	vitals = written(NOBODY_IS_QUIET);
	assert_int_equal(vitals.n_progress, PROGRESS_MAX_COMMUNICATORS);
	assert_int_equal(vitals.progress[0]->count, 500);
}

static void the_quota_that_held_back_most_is_reported(void **state UNUSED)
{
	struct cpu_quota quotas[VITALS_MAX_QUOTAS] = {
		{ .cgroup_id = 1, .period_ns = 100, .throttled_ns = 9000, .periods = UINT32_MAX },
		{ .cgroup_id = 2, .period_ns = 100, .throttled_ns = 10, .periods = UINT32_MAX },
	};
	struct throttling throttling = { 0 };

	throttling__update(&throttling, quotas);
	assert_int_equal(throttling.worst.cgroup_id, 1);
	assert_int_equal(throttling.worst.throttled_ns, 0);

	quotas[0].throttled_ns += 5;
	quotas[1].throttled_ns += 70;
	quotas[1].periods += 10;
	throttling__update(&throttling, quotas);
	assert_int_equal(throttling.worst.cgroup_id, 2);
	assert_int_equal(throttling.worst.throttled_ns, 70);
	assert_int_equal(throttling.worst.periods, 10);

	quotas[0].cgroup_id = 0;
	throttling__update(&throttling, quotas);
	assert_int_equal(throttling.worst.cgroup_id, 0);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		TEST(only_a_quiet_process_tells_its_earlier_calls),
		TEST(sends_do_not_hide_the_latest_collective),
		TEST(gaps_and_finished_kernels_belong_to_one_communicator),
		TEST(a_busy_communicator_outlasts_many_short_lived_ones),
		TEST(the_quota_that_held_back_most_is_reported),
	};

	return cmocka_run_group_tests_name("vitals", tests, NULL, NULL);
}
