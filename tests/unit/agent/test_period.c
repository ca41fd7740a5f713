#include "tests/unit/unit.h"

#include "agent/steps/period.h"
#include "common/clock.h"

#define CALL_NS (10 * NS_PER_MS)
#define MAX_STEPS 4096

/* One rank's view of a job. */
struct rank {
	struct period *period;
	uint64_t now_ns, blind_until_ns;
	int64_t sequences[2];
	bool unnumbered;
	size_t count;
	struct period_step steps[MAX_STEPS];
};

static struct rank ranks[2];

static int set_up(void **state UNUSED)
{
	for (size_t i = 0; i < ARRAY_SIZE(ranks); i++)
		ranks[i] = (struct rank){ .period = period__new(&period_rules_for_collectives) };
	return 0;
}

static int tear_down(void **state UNUSED)
{
	for (size_t i = 0; i < ARRAY_SIZE(ranks); i++)
		period__free(ranks[i].period);
	return 0;
}

static void call(struct rank *rank, uint32_t lane, uint32_t symbol)
{
	struct period_call made = { rank->now_ns += CALL_NS, rank->sequences[lane]++, symbol, lane,
				    lane ? 2 : 8 };

	if (rank->unnumbered)
		made.sequence = -1;
	if (rank->now_ns >= rank->blind_until_ns && rank->count < MAX_STEPS)
		rank->count += period__add(rank->period, &made, &rank->steps[rank->count]);
}

/* A loop over layers in a small communicator, and then two buckets of gradients. */
static void train(struct rank *rank, int steps, int layers)
{
	for (int step = 0; step < steps; step++) {
		for (int layer = 0; layer < layers; layer++)
			call(rank, 1, 7);
		call(rank, 0, 1);
		call(rank, 0, 2);
	}
}

static const struct period_step *last_step(const struct rank *rank)
{
	assert_true(rank->count > 0);
	return &rank->steps[rank->count - 1];
}

static void test_steps_are_contiguous_and_one_period_long(void **state UNUSED)
{
	for (uint32_t symbol = 100; symbol < 105; symbol++)
		call(ranks, 0, symbol);
	train(ranks, 100, 3);
	assert_in_range(ranks->count, 80, 99);
	for (size_t i = 1; i < ranks->count; i++) {
		assert_int_equal(ranks->steps[i].number, ranks->steps[i - 1].number + 1);
		assert_int_equal(ranks->steps[i].start_ns, ranks->steps[i - 1].end_ns);
		assert_int_equal(ranks->steps[i].end_ns - ranks->steps[i].start_ns, 5 * CALL_NS);
	}
}

static void test_a_rank_that_looks_late_agrees(void **state UNUSED)
{
	ranks[1].blind_until_ns = 173 * CALL_NS;
	for (int i = 0; i < 2; i++) {
		call(&ranks[i], 0, 99);
		train(&ranks[i], 100, 3);
	}
	assert_in_range(ranks[1].count, 40, ranks[0].count - 1);
	assert_memory_equal(ranks[1].steps, ranks[0].steps + ranks[0].count - ranks[1].count,
			    ranks[1].count * sizeof(struct period_step));
}

static void test_a_loop_over_layers_yields_to_the_step(void **state UNUSED)
{
	size_t before;

	train(ranks, 5, 96);
	before = ranks->count;
	train(ranks, 20, 96);
	assert_int_equal(period__length(ranks->period), 98);
	assert_int_equal(ranks->count - before, 20);
	assert_int_equal(last_step(ranks)->number, 23);
}

static void test_an_aperiodic_job_has_no_steps(void **state UNUSED)
{
	uint64_t random = 1;

	for (int i = 0; i < 50000; i++) {
		random = random * 6364136223846793005ULL + 1442695040888963407ULL;
		call(&ranks[0], 0, (random >> 40) % 2);
		/* Requests of random length, each a long run of one call. */
		for (uint64_t run = i < 500 ? 1 + (random >> 50) % 19 : 0; run; run--)
			call(&ranks[1], 0, (random >> 33) % 1000);
	}
	assert_int_equal(ranks[0].count, 0);
	assert_int_equal(ranks[1].count, 0);
}

static void test_a_short_burst_is_not_enough(void **state UNUSED)
{
	for (int i = 0; i < 40; i++)
		call(ranks, 0, 1);
	assert_int_equal(ranks->count, 0);
}

static void test_steps_resume_after_a_checkpoint(void **state UNUSED)
{
	struct period_step before;
	size_t count;

	train(ranks, 300, 1);
	before = *last_step(ranks);
	count = ranks->count;
	call(ranks, 0, 50);
	train(ranks, 20, 1);
	assert_in_range(ranks->count - count, 10, 20);
	assert_true(ranks->steps[count].number > before.number);
	for (size_t i = count; i < ranks->count; i++)
		assert_int_equal(ranks->steps[i].end_ns - ranks->steps[i].start_ns, 3 * CALL_NS);
}

static void test_no_step_spans_a_gap(void **state UNUSED)
{
	size_t count;

	ranks->unnumbered = true;
	train(ranks, 50, 1);
	count = ranks->count;
	period__note_gap(ranks->period);
	ranks->now_ns += 60 * NS_PER_S;
	train(ranks, 50, 1);
	assert_true(count > 0 && ranks->count > count);
	for (size_t i = 1; i < ranks->count; i++) {
		assert_true(ranks->steps[i].number > ranks->steps[i - 1].number);
		assert_int_equal(ranks->steps[i].end_ns - ranks->steps[i].start_ns, 3 * CALL_NS);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_steps_are_contiguous_and_one_period_long),
		TEST(test_a_rank_that_looks_late_agrees),
		TEST(test_a_loop_over_layers_yields_to_the_step),
		TEST(test_an_aperiodic_job_has_no_steps),
		TEST(test_a_short_burst_is_not_enough),
		TEST(test_steps_resume_after_a_checkpoint),
		TEST(test_no_step_spans_a_gap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
