#include "common/durations.h"
#include "common/macros.h"
#include "tests/unit/unit.h"

static void test_buckets_tile_all_durations(void **state UNUSED)
{
	for (uint32_t number = 0; number < DURATION_BUCKETS; number++) {
		uint64_t from_ns = durations__floor_ns(number);
		uint64_t to_ns = durations__floor_ns(number + 1);

		assert_int_equal(durations__bucket(from_ns), number);
		assert_int_equal(durations__bucket(to_ns - 1), number);
		assert_true(to_ns > from_ns && to_ns - from_ns <= MAX(from_ns / 16, 1));
	}
	assert_int_equal(durations__floor_ns(0), 0);
	assert_int_equal(durations__bucket(UINT64_MAX), DURATION_BUCKETS - 1);
}

static void test_quantiles_whatever_the_order(void **state UNUSED)
{
	struct durations durations = { 0 };

	assert_true(durations__quantile_ns(&durations, 0.5) == 0);
	for (uint64_t i = 0; i < 1000; i++) {
		uint64_t duration_ns = (i * 377 % 1000 + 1) * 1000;

		assert_int_equal(durations__add(&durations, durations__bucket(duration_ns), 1), 0);
	}
	assert_float_equal(durations__quantile_ns(&durations, 0.5), 500e3, 500e3 / 32);
	assert_float_equal(durations__quantile_ns(&durations, 0.99), 990e3, 990e3 / 32);
	assert_float_equal(durations__quantile_ns(&durations, 0), 1e3, 1e3 / 32);
	vector__free(&durations);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_buckets_tile_all_durations),
		cmocka_unit_test(test_quantiles_whatever_the_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
