#include <errno.h>

#include "collector/cli/capture/kineto_config.h"
#include "common/clock.h"
#include "tests/unit/collector/told.h"
#include "tests/unit/unit.h"

#define NOW_NS (1700000000 * NS_PER_S)
#define ALL "'cpu':true, 'offcpu':true, 'launches':true, 'device':true"
#define CONTENT "'max_size':134217728, " ALL
#define DEFAULTS "{'warmup':'5000ms', 'duration':'500ms', " CONTENT "}"

static struct kineto_config config;

static int parse(const char *text)
{
	char copy[1024];

	snprintf(copy, sizeof(copy), "%s", text);
	kineto_config__clear(&config);
	return kineto_config__parse(copy, NOW_NS, told__start(), &config);
}

static void check(const char *text, const char *request)
{
	assert_int_equal(parse(text), 0);
	assert_request(config.request, request);
}

static void an_empty_file_has_kinetos_defaults(void **state UNUSED)
{
	check("# nothing\n\nACTIVITY_TYPES=\nPROFILE_START_TIME=0\n", DEFAULTS);
	assert_string_equal(told, "");
	assert_null(config.log_file);
	assert_null(config.timed);
}

static void the_log_file_stays_out_of_the_request(void **state UNUSED)
{
	check("ACTIVITIES_LOG_FILE = \"/tmp/a=b c.json\" # where", DEFAULTS);
	assert_string_equal(config.log_file, "/tmp/a=b c.json");
}

static void a_timed_capture_has_its_options(void **state UNUSED)
{
	check("PROFILE_START_TIME=1700000002250\nACTIVITIES_WARMUP_PERIOD_SECS=2\n"
	      "ACTIVITIES_DURATION_MSECS=9\nACTIVITIES_DURATION_SECS=3\nPYTHON_STACK_TRACE=Yes\n"
	      "ACTIVITIES_MAX_GPU_BUFFER_SIZE_MB=2\nPROFILE_REPORT_INPUT_SHAPES=true\n"
	      "PROFILE_WITH_FLOPS=t\nPROFILE_WITH_MODULES=1\nPROFILE_PROFILE_MEMORY=TRUE\n"
	      "REQUEST_TRACE_ID=7",
	      "{'start_time':'2023-11-14T22:13:22.250000000Z', 'warmup':'2000ms', "
	      "'duration':'3000ms',"
	      "'max_size':2097152, 'with_stack':true, 'record_shapes':true, 'with_flops':true,"
	      "'with_modules':true, 'profile_memory':true, 'metadata':{'trace_id':'7'}, " ALL "}");
	check("ACTIVITY_TYPES=Kernel, overhead,\nACTIVITIES_WARMUP_PERIOD_SECS=0",
	      "{'duration':'500ms', 'max_size':134217728, 'cpu':false, 'offcpu':false,"
	      "'launches':false, 'device':true}");
	assert_contains(told, "warn f:1: the activity type overhead");
}

static void iterations_win_only_with_a_start(void **state UNUSED)
{
	check("ACTIVITIES_ITERATIONS=3\nPROFILE_START_ITERATION=8\nACTIVITIES_WARMUP_ITERATIONS=5\n"
	      "PROFILE_START_ITERATION_ROUNDUP=100\nPROFILE_START_TIME=1700000009000",
	      "{'steps':3, 'start_step':8, 'warmup_steps':5, 'round_up':100, " CONTENT "}");
	assert_contains(told, "warn f:5: PROFILE_START_TIME is ignored");
	assert_request(config.timed, DEFAULTS);
	check("ACTIVITIES_ITERATIONS=3\nPROFILE_START_ITERATION=0", "{'steps':3, " CONTENT "}");
	check("ACTIVITIES_ITERATIONS=3\nPROFILE_START_ITERATION_ROUNDUP=10",
	      "{'steps':3, 'round_up':10, " CONTENT "}");
	check("\nACTIVITIES_ITERATIONS=3", DEFAULTS);
	assert_contains(told, "warn f:2: ACTIVITIES_ITERATIONS is ignored");
	check("PROFILE_START_ITERATION=3", DEFAULTS);
	assert_contains(told, "warn f:1: PROFILE_START_ITERATION is ignored");
}

static void other_keys_are_named_with_their_line(void **state UNUSED)
{
	check("VERBOSE_LOG_LEVEL=-1\n\nDURATION=3", DEFAULTS);
	assert_string_equal(told,
			    "warn f:1: the key VERBOSE_LOG_LEVEL is not supported and is ignored\n"
			    "warn f:3: the key DURATION is unknown and is ignored\n");
}

static void faults_are_refused_with_their_line(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{ "\nACTIVITIES_ITERATIONS=-1", "f:2: ACTIVITIES_ITERATIONS takes a whole number" },
		{ "ACTIVITIES_DURATION_SECS=1.5", "not '1.5'" },
		{ "ACTIVITIES_DURATION_MSECS=1,000", "not '1,000'" },
		{ "ACTIVITIES_DURATION_MSECS=", "f:1: ACTIVITIES_DURATION_MSECS" },
		{ "PROFILE_WITH_STACK=", "f:1: PROFILE_WITH_STACK takes true or false" },
		{ "#\n#\nPROFILE_WITH_STACK", "f:3: expected KEY=value" },
		{ "ACTIVITY_TYPES=kernel,kernels", "not 'kernels'" },
		{ "ACTIVITY_TYPES=overhead", "f:1: ACTIVITY_TYPES leaves nothing" },
		{ "ACTIVITIES_ENABLED=no", "f:1: ACTIVITIES_ENABLED is false" },
		{ "REQUEST_TRACE_ID=\xe9", "text in UTF-8" },
		{ "\nPROFILE_START_TIME=1699999999000",
		  "f:2: PROFILE_START_TIME is 1.0 s in the past" },
		{ "PROFILE_START_TIME=1700000004000", "leaves 4.0 s for a warm-up of 5 s" },
		{ "PROFILE_START_TIME=1800000000000", "more than a day ahead" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(parse(cases[i][0]), -EINVAL);
		assert_contains(strstr(told, "error "), cases[i][1]);
	}
}

static void the_command_line_wins(void **state UNUSED)
{
	static const char *const cases[][3] = {
		{ "{'warmup':5, 'duration':1, 'cpu':true}", "{'steps':2, 'cpu':false}",
		  "{'steps':2, 'cpu':false}" },
		{ "{'warmup':5, 'duration':1}", "{'until_stopped':true}",
		  "{'warmup':5, 'until_stopped':true}" },
		{ "{'warmup':5, 'duration':1}", "{'ago':9}", "{'ago':9, 'duration':1}" },
		{ "{'steps':3, 'round_up':10}", "{'duration':2}", "{'duration':2, 'round_up':10}" },
		{ "{'steps':3, 'round_up':10}", "{'warmup':2}", "{'warmup':2}" },
		{ "{'metadata':{'a':1, 'b':1}}", "{'metadata':{'b':2}}",
		  "{'metadata':{'a':1, 'b':2}}" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		json_t *file = quoted_json(cases[i][0]), *request = quoted_json(cases[i][1]);

		assert_int_equal(kineto_config__merge(file, request), 0);
		assert_request(request, cases[i][2]);
		json_decref(file);
		json_decref(request);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_empty_file_has_kinetos_defaults),
		cmocka_unit_test(the_log_file_stays_out_of_the_request),
		cmocka_unit_test(a_timed_capture_has_its_options),
		cmocka_unit_test(iterations_win_only_with_a_start),
		cmocka_unit_test(other_keys_are_named_with_their_line),
		cmocka_unit_test(faults_are_refused_with_their_line),
		cmocka_unit_test(the_command_line_wins),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
