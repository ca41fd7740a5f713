/* When a code object's header vouches for its names. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bpf/python_trust.h"
#include "common/macros.h"

#define HEADER 0x1111222233334444
#define OTHER_HEADER 0x9999888877774444
#define ID 0x5555666677774444
#define OTHER_ID 0xaaaabbbbcccc4444
#define START (UINT16_MAX - 1) /* so that the ticks wrap */
#define SETTLED ((uint16_t)(START + PYTHON_PROBATION_TICKS))

static struct python_known read_twice(uint64_t second_id, uint16_t tick, int may_trust)
{
	struct python_known known = { 0 };

	python_known__note(&known, HEADER, ID, START, may_trust);
	python_known__note(&known, HEADER, second_id, tick, may_trust);
	return known;
}

static void names_that_lasted_are_trusted_for_a_while(void **state UNUSED)
{
	struct python_known known = read_twice(ID, SETTLED, 1);

	assert_int_equal(python_known__recall(&known, HEADER, SETTLED), ID);
	assert_int_equal(python_known__recall(&known, HEADER, SETTLED + PYTHON_TRUSTED_TICKS - 1),
			 ID);
	assert_int_equal(python_known__recall(&known, HEADER, SETTLED + PYTHON_TRUSTED_TICKS), 0);
	assert_int_equal(python_known__recall(&known, OTHER_HEADER, SETTLED), 0);
}

static void young_changed_and_generated_names_are_not(void **state UNUSED)
{
	const struct python_known cases[] = { { 0 },
					      read_twice(ID, SETTLED - 1, 1),
					      read_twice(OTHER_ID, SETTLED, 1),
					      read_twice(ID, SETTLED, 0) };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(python_known__recall(&cases[i], HEADER, SETTLED), 0);
}

static void a_slot_of_two_writers_fits_neither(void **state UNUSED)
{
	struct python_known known = read_twice(ID, SETTLED, 1);

	known.id = OTHER_ID;
	assert_int_equal(python_known__recall(&known, HEADER, SETTLED), 0);
	assert_int_equal(python_known__recall(&known, OTHER_HEADER, SETTLED), 0);
}

static void only_new_names_under_the_same_header_refute_it(void **state UNUSED)
{
	struct python_known known = read_twice(ID, SETTLED, 1);

	assert_true(python_known__is_refuted(&known, HEADER, OTHER_ID));
	assert_false(python_known__is_refuted(&known, HEADER, ID));
	assert_false(python_known__is_refuted(&known, OTHER_HEADER, OTHER_ID));
	assert_false(python_known__is_refuted(&(struct python_known){ 0 }, 0, ID));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_that_lasted_are_trusted_for_a_while),
		cmocka_unit_test(young_changed_and_generated_names_are_not),
		cmocka_unit_test(a_slot_of_two_writers_fits_neither),
		cmocka_unit_test(only_new_names_under_the_same_header_refute_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
