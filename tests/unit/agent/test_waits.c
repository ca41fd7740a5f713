/* Which waits get a stack, what they weigh, and how a wait is shared out. */
#include <math.h>
#include <stdio.h>

#include "agent/waits/account.h"
#include "agent/waits/budget.h"
#include "common/clock.h"
#include "tests/unit/agent/sent.h"
#include "tests/unit/unit.h"

static unsigned short seed[3];

static uint32_t wait_random(void)
{
	return (uint32_t)jrand48(seed);
}

#include "bpf/wait_sampling.h"

#define INTERVAL_NS (10 * NS_PER_MS)
#define SITE(number) ((uint32_t)(number) << (32 - WAIT_SITE_BITS))

struct simulated {
	struct wait_sampler sampler;
	uint64_t now_ns, stacks;
};

/* As BPF handles a wait in a system call. Returns the time that the profile gets. */
static double wait_in_call(struct simulated *thread, uint32_t site, uint64_t length_ns,
			   uint64_t interval_ns)
{
	uint64_t weight = wait_sampler__if_saved(&thread->sampler, thread->now_ns, interval_ns);

	thread->now_ns += length_ns;
	if (!weight)
		weight = wait_sampler__at_end(&thread->sampler, site, length_ns, thread->now_ns,
					      interval_ns);
	thread->stacks += weight != 0;
	return (double)weight / WAIT_WEIGHT_ONE * (double)length_ns;
}

static void assert_near(double value, double expected, double bound)
{
	if (fabs(value - expected) > bound)
		fail_msg("%g is not within %g of %g", value, bound, expected);
}

static void a_quiet_thread_has_every_wait(void **state UNUSED)
{
	struct simulated thread = { .now_ns = NS_PER_S };

	for (int i = 0; i < 1000; i++) {
		assert_near(wait_in_call(&thread, SITE(1), 50, INTERVAL_NS), 50, 0);
		thread.now_ns += INTERVAL_NS;
	}
}

static void a_busy_thread_is_bounded_and_each_site_adds_up(void **state UNUSED)
{
	struct simulated thread = { .now_ns = NS_PER_S };
	double often = 0, seldom = 0;

	for (int i = 0; i < 1000000; i++) {
		often += wait_in_call(&thread, SITE(1), 9 * NS_PER_US, INTERVAL_NS);
		if (i % 1000 == 0)
			seldom += wait_in_call(&thread, SITE(2), NS_PER_MS, INTERVAL_NS);
	}
	assert_near(often, 9.0 * NS_PER_S, 2.0 * INTERVAL_NS);
	assert_near(seldom, NS_PER_S, 2.0 * INTERVAL_NS);
	assert_in_range(thread.stacks, 1000, 1300);
	assert_near(wait_in_call(&thread, SITE(1), INTERVAL_NS, INTERVAL_NS), INTERVAL_NS, 0);
}

static void a_rhythm_of_one_interval_does_not_bias_lines_that_share_a_site(void **state UNUSED)
{
	struct simulated thread = { .now_ns = NS_PER_S };
	double first = 0;

	for (int i = 0; i < 100000; i++) {
		first += wait_in_call(&thread, SITE(1), INTERVAL_NS / 4, INTERVAL_NS);
		wait_in_call(&thread, SITE(1), INTERVAL_NS * 3 / 4, INTERVAL_NS);
	}
	assert_near(first / (100000.0 * INTERVAL_NS), 0.25, 0.01);
}

static void a_changing_interval_does_not_bias_the_sum(void **state UNUSED)
{
	struct simulated thread = { .now_ns = NS_PER_S };
	double sum = 0;

	for (int i = 0; i < 2000000; i++)
		sum += wait_in_call(&thread, SITE(1), 100 * NS_PER_US,
				    INTERVAL_NS << (i / 777 % 3));
	assert_near(sum, 200.0 * NS_PER_S, 2.0 * NS_PER_S);
}

static void preemptions_are_bounded_and_add_up(void **state UNUSED)
{
	struct wait_sampler sampler = { 0 };
	uint64_t now_ns = NS_PER_S, stacks = 0;
	double waited_ns = 0, reported_ns = 0;

	for (int i = 0; i < 1000000; i++) {
		uint64_t length_ns = i % 1000 ? 5 * NS_PER_US : 4 * NS_PER_MS;
		int taken = wait_sampler__takes_blind(&sampler, sampler.blind, now_ns, INTERVAL_NS);
		uint64_t weight = blind_waits__end(sampler.blind, taken, length_ns);

		waited_ns += (double)length_ns;
		reported_ns += (double)weight / WAIT_WEIGHT_ONE * (double)length_ns;
		stacks += taken;
		now_ns += length_ns + NS_PER_US;
	}
	assert_near(reported_ns, waited_ns, 2.0 * INTERVAL_NS);
	assert_in_range(stacks, 900, 2000);
}

static void the_budget_finds_the_interval_that_fits_and_returns(void **state UNUSED)
{
	struct wait_budget budget = wait_budget__make(200, INTERVAL_NS, 0);
	uint64_t now_ns = 0;

	for (int i = 0; i < 100; i++) {
		budget.stacks += 1000 * (100 * NS_PER_MS) / budget.interval_ns; /* 1,000 threads */
		wait_budget__adjust(&budget, now_ns += 100 * NS_PER_MS);
	}
	assert_near((double)budget.interval_ns, 5.0 * NS_PER_S, 0.5 * NS_PER_S);
	for (int i = 0; i < 12; i++)
		wait_budget__adjust(&budget, now_ns += NS_PER_S);
	assert_int_equal(budget.interval_ns, INTERVAL_NS);
}

static void note_span(void *context, const struct event *event)
{
	fprintf(context, "%s %d-%d;", event->kind == WIRE__KIND__KIND_BLOCKED ? "B" : "R",
		(int)event->start_ns, (int)(event->start_ns + event->duration_ns));
}

static uint64_t total_ns(const struct sent *sent, Wire__Kind kind)
{
	double sum = 0;

	vector__each(batch, &sent->batches)
		for (size_t i = 0; i < (*batch)->profile->n_totals; i++)
			if ((*batch)->profile->totals[i]->kind == kind)
				sum += (double)(*batch)->profile->totals[i]->duration_ns;
	return (uint64_t)sum;
}

static void a_wait_in_parts_is_counted_once(void **state UNUSED)
{
	char spans[128] = "";
	FILE *notes = fmemopen(spans, sizeof(spans), "w");
	struct sent sent;
	struct pool *pool = pool__new();
	struct recorder *recorder = sent__new_recorder(&sent, pool, 0);
	const struct subject *subject =
		pool__subject(pool, &(struct subject){ .job = pool__string(pool, "j") });
	struct account account = { pool__thread(pool, subject, 1, "t"), .times.start_ns = 100 };

	recorder__listen(recorder, &(struct recorder_listener){ note_span, .context = notes });
	account__count(&account, recorder, 50); /* a window that ended before the wait began */
	account__count(&account, recorder, 200);
	account__outline(&account, recorder, 250, 0);
	account__count(&account, recorder, 200);
	account.times.woken_ns = 320;
	account__count(&account, recorder, 300);
	account__count(&account, recorder, 340);
	account__count(&account, recorder, 350);
	account__outline(&account, recorder, 350, 0);
	recorder__flush(recorder, 400);
	fclose(notes);

	assert_string_equal(spans, "B 100-250;B 250-320;R 320-350;");
	assert_int_equal(total_ns(&sent, WIRE__KIND__KIND_BLOCKED), 220);
	assert_int_equal(total_ns(&sent, WIRE__KIND__KIND_RUNNABLE), 30);
	sent__free_recorder(&sent, recorder, pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_quiet_thread_has_every_wait),
		cmocka_unit_test(a_busy_thread_is_bounded_and_each_site_adds_up),
		cmocka_unit_test(a_rhythm_of_one_interval_does_not_bias_lines_that_share_a_site),
		cmocka_unit_test(a_changing_interval_does_not_bias_the_sum),
		cmocka_unit_test(preemptions_are_bounded_and_add_up),
		cmocka_unit_test(the_budget_finds_the_interval_that_fits_and_returns),
		cmocka_unit_test(a_wait_in_parts_is_counted_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
