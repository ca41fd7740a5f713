/* When BPF may use a code's id without reading its names again. */
#include "tests/unit/unit.h"

#include "bpf/python_lasting.h"
#include "common/clock.h"
#include "common/macros.h"

#define OUTLINE 0x1234
#define ID 77
#define START_NS (100 * NS_PER_S)

/* Returns the time of the last reading. */
static uint64_t read_often(struct python_lasting *code, int readings, uint64_t interval_ns)
{
	for (int i = 0; i < readings; i++)
		python_lasting__note(code, OUTLINE, ID, START_NS + i * interval_ns);
	return code->last_ns;
}

static void test_lasting_code_is_trusted_briefly(UNUSED void **state)
{
	struct python_lasting code = { 0 };
	uint64_t now_ns = read_often(&code, PYTHON_LASTING_READINGS, NS_PER_S);

	assert_int_equal(python_lasting__id(&code, OUTLINE, now_ns + 1), ID);
	now_ns += PYTHON_LASTING_TRUST_NS;
	assert_int_equal(python_lasting__id(&code, OUTLINE, now_ns), 0);
	python_lasting__note(&code, OUTLINE, ID, now_ns);
	assert_int_equal(python_lasting__id(&code, OUTLINE, now_ns + 1), ID);
}

static void test_young_or_rarely_seen_code_is_not(UNUSED void **state)
{
	struct python_lasting young = { 0 }, rare = { 0 };
	uint64_t now_ns = read_often(&young, 1000, NS_PER_MS);

	assert_int_equal(python_lasting__id(&young, OUTLINE, now_ns), 0);
	now_ns = read_often(&rare, PYTHON_LASTING_READINGS - 1, NS_PER_S);
	assert_int_equal(python_lasting__id(&rare, OUTLINE, now_ns), 0);
}

static void test_any_change_starts_afresh(UNUSED void **state)
{
	struct python_lasting code = { 0 }, torn;
	uint64_t now_ns = read_often(&code, PYTHON_LASTING_READINGS, NS_PER_S);

	assert_int_equal(python_lasting__id(&code, OUTLINE + 1, now_ns), 0);
	torn = code;
	torn.id++;
	assert_int_equal(python_lasting__id(&torn, OUTLINE, now_ns), 0);
	python_lasting__note(&code, OUTLINE, ID + 1, now_ns);
	assert_int_equal(python_lasting__id(&code, OUTLINE, now_ns), 0);
	python_lasting__note(&code, OUTLINE, ID, now_ns);
	assert_int_equal(python_lasting__id(&code, OUTLINE, now_ns), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_lasting_code_is_trusted_briefly),
		cmocka_unit_test(test_young_or_rarely_seen_code_is_not),
		cmocka_unit_test(test_any_change_starts_afresh),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
