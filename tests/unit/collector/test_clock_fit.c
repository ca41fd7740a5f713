#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "collector/analysis/clock_fit.h"
#include "common/macros.h"

#define US 1000LL
#define MS 1000000LL
#define START_NS 1700000000000000000LL
/* Half of the 50 microseconds within which two ranks must agree. */
#define ALLOWED_NS (25 * US)

struct clock {
	int64_t offset_ns;
	double drift, wander; /* the drift changes by `wander` a second */
	int64_t step_at_ns, step_ns;
	int64_t count, period_ns; /* of its anchors */
	int late_every;           /* such anchors are 2 ms late */
};

static int64_t read_clock(const struct clock *clock, int64_t ns)
{
	double drift = clock->drift + clock->wander * (double)ns / 2e9;

	return START_NS + ns + clock->offset_ns + llround(drift * (double)ns) +
	       (ns >= clock->step_at_ns ? clock->step_ns : 0);
}

/* Ends of one collective differ by up to 7 microseconds. */
static struct clock_fit fit_clock(const struct clock *clock, unsigned int seed)
{
	struct clock_anchor *anchors = calloc(clock->count, sizeof(*anchors));
	struct clock_fit fit;

	assert_non_null(anchors);
	for (int64_t i = 0; i < clock->count; i++) {
		int64_t ns = i * clock->period_ns;
		bool late = clock->late_every && i % clock->late_every == 3;

		anchors[i].job_ns = START_NS + ns + rand_r(&seed) % (7 * US);
		anchors[i].own_ns =
			read_clock(clock, ns + rand_r(&seed) % (7 * US) + late * 2 * MS);
	}
	assert_int_equal(clock_fit__make(anchors, clock->count, read_clock(clock, 0),
					 read_clock(clock, clock->count * clock->period_ns), &fit),
			 0);
	free(anchors);
	return fit;
}

static bool is_declared(const struct clock_fit *fit, int64_t own_ns)
{
	vector__each(step, &fit->steps)
		if ((uint64_t)own_ns >= step->after_ns && (uint64_t)own_ns <= step->before_ns)
			return true;
	return false;
}

static void check(struct clock clock)
{
	for (unsigned int seed = 0; seed < 50; seed++) {
		struct clock_fit fit = fit_clock(&clock, seed);
		int64_t end_ns = clock.count * clock.period_ns, declared_ns = 0;

		for (int64_t ns = 0; ns < end_ns; ns += end_ns / 997) {
			int64_t own_ns = read_clock(&clock, ns);

			if (is_declared(&fit, own_ns))
				declared_ns += end_ns / 997;
			else
				assert_in_range(
					llabs(clock_fit__apply(&fit, own_ns) - START_NS - ns), 0,
					ALLOWED_NS);
			assert_true(clock_fit__apply(&fit, own_ns) <=
				    clock_fit__apply(&fit, own_ns + 1));
		}
		assert_int_equal(fit.steps.count, clock.step_ns != 0);
		vector__each(step, &fit.steps)
			assert_in_range(llabs(step->size_ns - clock.step_ns), 0, 2 * ALLOWED_NS);
		assert_in_range(declared_ns, 0, 2 * MAX(-clock.step_ns, 0) + 4 * clock.period_ns);
		if (!clock.late_every)
			assert_in_range(fit.error_ns, US, ALLOWED_NS);
		clock_fit__clear(&fit);
	}
}

static void test_offset_and_drift(UNUSED void **state)
{
	static const int64_t counts[] = { 1, 2, 3, 5, 10, 40, 1000 };

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		for (int sign = -1; sign <= 1; sign++) {
			check((struct clock){ 500 * MS, sign * 50e-6, .count = counts[i],
					      .period_ns = 100 * MS });
			check((struct clock){ -500 * MS, sign * 50e-6, .count = counts[i],
					      .period_ns = MS });
		}
	}
	check((struct clock){ 500 * MS, 50e-6, .count = 4, .period_ns = 3000 * MS });
}

static void test_a_drift_that_changes(UNUSED void **state)
{
	check((struct clock){ MS, -50e-6, 1e-6, .count = 1000, .period_ns = 100 * MS });
}

static void test_late_ends_are_ignored(UNUSED void **state)
{
	check((struct clock){ MS, 50e-6, .count = 200, .period_ns = 50 * MS, .late_every = 10 });
}

static void test_steps(UNUSED void **state)
{
	static const int64_t sizes[] = { 500 * MS, -500 * MS, 3 * MS, -3 * MS, 200 * US };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		check((struct clock){ -40 * MS, 50e-6, .step_at_ns = 5020 * MS, .step_ns = sizes[i],
				      .count = 200, .period_ns = 50 * MS });
}

static void test_clocks_that_agree_are_left_alone(UNUSED void **state)
{
	struct clock_fit fit = fit_clock(&(struct clock){ .count = 100, .period_ns = MS }, 1);

	assert_int_equal(clock_fit__apply(&fit, START_NS + 12345), START_NS + 12345);
	clock_fit__clear(&fit);
}

static void test_a_shift_keeps_durations_and_fractions(UNUSED void **state)
{
	struct clock_fit fit =
		fit_clock(&(struct clock){ 123456789, .count = 100, .period_ns = MS }, 1);
	int64_t first_ns = clock_fit__apply(&fit, START_NS + 7);

	assert_int_equal(first_ns % US, 7);
	assert_int_equal(clock_fit__apply(&fit, START_NS + 7 + 900 * MS) - first_ns, 900 * MS);
	clock_fit__clear(&fit);
}

static void test_unlike_moments_move_nothing_and_say_so(UNUSED void **state)
{
	struct clock_anchor anchors[200];
	unsigned int seed = 1;
	struct clock_fit fit;

	for (int i = 0; i < 200; i++)
		anchors[i] =
			(struct clock_anchor){ START_NS + 20 * MS * i + rand_r(&seed) % (9 * MS),
					       START_NS + 20 * MS * i + rand_r(&seed) % (9 * MS) };
	assert_int_equal(clock_fit__make(anchors, 200, START_NS, START_NS + 4000 * MS, &fit), 0);
	assert_int_equal(clock_fit__apply(&fit, START_NS + MS), START_NS + MS);
	assert_true(fit.error_ns > 5 * MS);
	clock_fit__clear(&fit);
}

static void test_any_times_keep_their_order(UNUSED void **state)
{
	static const int64_t times[] = { 0,        1, 2, MS, START_NS, START_NS + 1, INT64_MAX - 1,
					 INT64_MAX };

	for (unsigned int run = 0, seed = 0; run < 5000; run++) {
		struct clock_anchor anchors[12];
		size_t count = 1 + run % ARRAY_SIZE(anchors);
		struct clock_fit fit;

		for (size_t i = 0; i < count; i++) {
			anchors[i].own_ns = times[rand_r(&seed) % ARRAY_SIZE(times)];
			anchors[i].job_ns = times[rand_r(&seed) % ARRAY_SIZE(times)];
		}
		assert_int_equal(clock_fit__make(anchors, count, 0, INT64_MAX, &fit), 0);
		for (size_t i = 1; i < ARRAY_SIZE(times); i++)
			assert_true(clock_fit__apply(&fit, times[i - 1]) <=
				    clock_fit__apply(&fit, times[i]));
		clock_fit__clear(&fit);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_offset_and_drift),
		cmocka_unit_test(test_a_drift_that_changes),
		cmocka_unit_test(test_late_ends_are_ignored),
		cmocka_unit_test(test_steps),
		cmocka_unit_test(test_clocks_that_agree_are_left_alone),
		cmocka_unit_test(test_a_shift_keeps_durations_and_fractions),
		cmocka_unit_test(test_unlike_moments_move_nothing_and_say_so),
		cmocka_unit_test(test_any_times_keep_their_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
