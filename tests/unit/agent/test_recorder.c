/* The pool, and events on their way to profile messages. */
#include <stdio.h>

#include "agent/profiles/recorder.h"
#include "common/clock.h"
#include "tests/unit/agent/sent.h"
#include "tests/unit/unit.h"

static struct pool *pool;
static struct recorder *recorder;
static struct sent sent;

static int set_up(void **state UNUSED)
{
	pool = pool__new();
	recorder = sent__new_recorder(&sent, pool, NS_PER_S);
	return 0;
}

static int tear_down(void **state UNUSED)
{
	sent__free_recorder(&sent, recorder, pool);
	return 0;
}

static struct event sample(const char *job, const char *leaf)
{
	struct subject subject = { .job = pool__string(pool, job), .pid = 7, .rank = 3 };
	const struct frame *frames[] = {
		pool__frame(pool, &(struct frame){ .name = pool__string(pool, leaf) }),
		pool__frame(pool, &(struct frame){ .name = pool__string(pool, "main") }),
	};

	return (struct event){ .thread = pool__thread(pool, pool__subject(pool, &subject), 8, "t"),
			       .stack = pool__stack(pool, frames, 2, false),
			       .duration_ns = 10 };
}

static void add(struct event event)
{
	recorder__add(recorder, &event);
	pool__sweep(pool);
}

static void equal_values_share_a_pointer_until_swept(void **state UNUSED)
{
	const struct stack *stack = sample("j", "f").stack;

	assert_ptr_equal(sample("j", "f").stack, stack);
	assert_ptr_not_equal(sample("j", "g").stack, stack);
	pool__hold(stack);
	pool__sweep(pool);
	assert_string_equal(stack->frames[0]->name, "f");
	pool__drop(stack);
	assert_string_equal(pool__text(pool, "a\0\xff\xc3\xa9", 5), "a??\xc3\xa9");
}

static void each_job_gets_its_own_sums(void **state UNUSED)
{
	struct event scaled = sample("a", "f");
	const Wire__Batch *batch;
	const Wire__Total *total;

	scaled.weight = 2.5;
	add(scaled);
	add(sample("a", "f"));
	add(sample("b", "f"));
	recorder__flush(recorder, 3 * NS_PER_S);

	assert_int_equal(sent.batches.count, 2);
	batch = sent.batches.items[0];
	assert_string_equal(batch->job, "a");
	assert_int_equal(batch->end_ns - batch->start_ns, 2 * NS_PER_S);
	assert_int_equal(batch->profile->n_totals, 1);
	total = batch->profile->totals[0];
	assert_int_equal(total->count, 2);
	assert_float_equal(total->weight, 3.5, 0);
	assert_float_equal(total->duration_ns, 35, 0);
	assert_string_equal(
		batch->strings[batch->frames[batch->stacks[total->stack]->frames[0]]->name],
		"main");
	assert_int_equal(batch->processes[0]->rank, 3);
	assert_int_equal(sent.batches.items[1]->sequence, 2);
}

static void a_large_window_is_split_and_stays_whole(void **state UNUSED)
{
	uint64_t noise = 1, count = 0;
	char name[256];

	for (int i = 0; i < 20000; i++) {
		for (int at = 0; at < 240; at += 16) {
			noise = noise * 6364136223846793005ULL + 1442695040888963407ULL;
			snprintf(name + at, 17, "%016llx", (unsigned long long)noise);
		}
		add(sample("a", name));
	}
	recorder__lose(recorder, NULL, LOSS_SAMPLES_DROPPED, 5);
	recorder__flush(recorder, 2 * NS_PER_S);

	assert_true(sent.batches.count > 1);
	vector__each(batch, &sent.batches)
		count += (*batch)->profile->n_totals;
	assert_int_equal(count, 20000);
	assert_int_equal(sent__lost(&sent, "samples_dropped"), 5);
}

static void a_refused_message_is_counted_in_the_next(void **state UNUSED)
{
	sent.full = true;
	add(sample("a", "f"));
	recorder__flush(recorder, 2 * NS_PER_S);
	sent.full = false;
	recorder__flush(recorder, 3 * NS_PER_S);

	assert_int_equal(sent.batches.count, 1);
	assert_string_equal(sent.batches.items[0]->job, "a");
	assert_int_equal(sent.batches.items[0]->sequence, 1);
	assert_int_equal(sent__lost(&sent, "messages_dropped"), 1);
}

static void an_unknown_count_is_not_zero(void **state UNUSED)
{
	recorder__lose(recorder, NULL, LOSS_SAMPLES_DROPPED, LOSS_UNKNOWN);
	recorder__flush(recorder, 2 * NS_PER_S);

	assert_string_equal(sent.batches.items[0]->job, "");
	assert_true(sent.batches.items[0]->losses[0]->unknown);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(equal_values_share_a_pointer_until_swept),
		TEST(each_job_gets_its_own_sums),
		TEST(a_large_window_is_split_and_stays_whole),
		TEST(a_refused_message_is_counted_in_the_next),
		TEST(an_unknown_count_is_not_zero),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
