#include <errno.h>

#include "common/clock.h"
#include "common/units.h"
#include "common/utf8.h"
#include "tests/unit/unit.h"

static uint64_t value;

static void durations_and_sizes_take_units(void **state UNUSED)
{
	static const char *const bad[] = { "",       "s",   "-1s",
					   "1x",     "1e3", "99999999999999999999",
					   "200000d" };

	assert_int_equal(units__parse_duration("1.5", &value), 0);
	assert_int_equal(value, 1500 * NS_PER_MS);
	assert_int_equal(units__parse_duration(".5 ms", &value), 0);
	assert_int_equal(value, 500 * NS_PER_US);
	assert_int_equal(units__parse_size("1.5GiB", &value), 0);
	assert_int_equal(value, 3ULL << 29);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(units__parse_duration(bad[i], &value), -EINVAL);
}

static void times_are_exact_to_the_nanosecond(void **state UNUSED)
{
	static const char *const same[] = { "1700000000.000000001",
					    "2023-11-14T22:13:20.000000001Z",
					    "2023-11-14 17:13:20.000000001-05:00", "-5m" };

	for (size_t i = 0; i < ARRAY_SIZE(same); i++) {
		assert_int_equal(units__parse_time(same[i], 1700000300 * NS_PER_S + 1, &value), 0);
		assert_int_equal(value, 1700000000 * NS_PER_S + 1);
	}
	assert_int_equal(units__parse_time("01/02/2024", 0, &value), -EINVAL);
}

static void printable_text_cannot_drive_a_terminal(void **state UNUSED)
{
	char text[] = "a\n\x1b[2J\xc2\x9b\xff\xc3\xa9";

	utf8__make_printable(text);
	assert_string_equal(text, "a ?[2J???\xc3\xa9");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations_and_sizes_take_units),
		cmocka_unit_test(times_are_exact_to_the_nanosecond),
		cmocka_unit_test(printable_text_cannot_drive_a_terminal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
