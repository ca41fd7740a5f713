#include <errno.h>

#include "collector/cli/watch/output.h"
#include "tests/unit/collector/told.h"
#include "tests/unit/unit.h"

#define LEVEL0 "'cpu':true, 'hz':99, 'offcpu':false, 'launches':true, 'device':true"

/* Texts have ' for ". */
static int parse(const char *text, struct profiler_config *config)
{
	char copy[1024];

	snprintf(copy, sizeof(copy), "%s", text);
	for (char *quote = copy; (quote = strchr(quote, '\''));)
		*quote = '"';
	return profiler_config__parse(copy, told__start(), config);
}

static struct profiler_config check(const char *text, const char *request)
{
	struct profiler_config config;

	assert_int_equal(parse(text, &config), 0);
	assert_request(config.request, request);
	json_decref(config.request);
	return config;
}

static void the_template_shows_the_defaults(void **state UNUSED)
{
	const char *const texts[] = { profiler_config_template, "{}", "{'active': null}" };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		struct profiler_config config = check(texts[i], "{'steps':1, " LEVEL0 "}");

		assert_string_equal(told, "");
		assert_string_equal(config.prof_dir, "./");
		assert_true(config.exports[EXPORT_TRACE] && !config.analyse);
	}
}

static void options_reach_the_request_but_the_path_does_not(void **state UNUSED)
{
	struct profiler_config config =
		check("{'active':3, 'prof_dir':'é x', 'analyse':true, 'with_stack':true,"
		      "'record_shapes':true, 'profile_memory':true, 'with_flops':true, "
		      "'with_modules':true}",
		      "{'steps':3, 'with_stack':true, 'record_shapes':true, 'profile_memory':true,"
		      "'with_flops':true, 'with_modules':true, " LEVEL0 "}");

	assert_string_equal(config.prof_dir, "é x");
	assert_true(config.analyse);
}

static void levels_and_activities_choose_the_content(void **state UNUSED)
{
	check("{'experimental_config':{'profiler_level':'Level1'}, 'activities':['CPU']}",
	      "{'steps':1, 'cpu':true, 'hz':499, 'offcpu':true, 'launches':false, 'device':false}");
	check("{'experimental_config':{'profiler_level':'Level2'}}",
	      "{'steps':1, 'cpu':true, 'hz':1999, 'offcpu':true, 'launches':true, 'device':true}");
	check("{'activities':['GPU'], 'experimental_config':{'profiler_level':'Level2'}}",
	      "{'steps':1, 'cpu':false, 'offcpu':false, 'launches':true, 'device':true}");
}

static void other_spellings_mean_the_same(void **state UNUSED)
{
	struct profiler_config config =
		check("{'Active':'4', 'analyze':'True', 'WITH_STACK':'true', 'with_flops':'False',"
		      "'activities':['torch.profiler.ProfilerActivity.CPU', ' cuda '], "
		      "'experimental_config':"
		      "{'profiler_level':'ProfilerLevel.level0', 'export_type':'SVG'}}",
		      "{'steps':4, 'with_stack':true, " LEVEL0 "}");

	assert_string_equal(told, "");
	assert_true(config.analyse && config.exports[EXPORT_SVG] && !config.exports[EXPORT_TRACE]);
	check("{'active':2.0}", "{'steps':2, " LEVEL0 "}");
}

static void what_is_ignored_is_named_with_its_line(void **state UNUSED)
{
	struct profiler_config config =
		check("{'note': {'active': [0, '}é\\n']},\n'activities': ['CPU',\n'NPU'],\n"
		      "'experimental_config': {\n'l2_cache': null,\n'export_type': "
		      "['db']},\n'active': 2}",
		      "{'steps':2, 'cpu':true, 'hz':99, 'offcpu':false, 'launches':false, "
		      "'device':false}");

	assert_contains(told, "warn f:1: the key \"note\"");
	assert_contains(told, "warn f:3: the activity \"NPU\"");
	assert_contains(told, "warn f:5: the key \"l2_cache\"");
	assert_contains(told, "warn f:6: the export type \"db\"");
	assert_true(config.exports[EXPORT_TRACE]);
}

static void faults_are_refused_with_their_line(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{ "", "f:1: the file ends too early" },
		{ "{\n'active': 2,\n}", "f:3: invalid JSON" },
		{ "{'activities': ['CPU', ]}", "remove the comma" },
		{ "{\n// off\n}", "JSON has no comments" },
		{ "{'active': 2,\n'active': 3}", "f:2: invalid JSON: duplicate" },
		{ "\n[]", "f:2: the file must hold one JSON object" },
		{ "{'prof_dir': 'active',\n\n'active': 0}", "f:3: \"active\" takes" },
		{ "{'active':\n1.5}",
		  "f:2: \"active\" takes a whole number of steps from 1 to 1000000, not 1.5\n" },
		{ "{'active': 1e99}", "f:1: \"active\"" },
		{ "{'active': true}", "f:1: \"active\"" },
		{ "{\n'with_stack': 'maybe'}",
		  "f:2: \"with_stack\" takes true or false, not \"maybe\"" },
		{ "{'activities': [\n'CPU',\n'TPU']}", "f:3: \"activities\" takes" },
		{ "{\n'activities': ['NPU']}", "f:2: \"activities\" leaves nothing" },
		{ "{'prof_dir': 3}", "f:1: \"prof_dir\"" },
		{ "{'experimental_config': []}", "f:1: \"experimental_config\" takes an object" },
		{ "{'experimental_config': {\n'profiler_level': 'Level3'}}",
		  "f:2: \"profiler_level\"" },
		{ "{'experimental_config': {\n'export_type': [\n7]}}", "f:3: \"export_type\"" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct profiler_config config = { 0 };

		assert_int_equal(parse(cases[i][0], &config), -EINVAL);
		assert_contains(strstr(told, "error "), cases[i][1]);
		assert_null(config.request);
	}
}

static void no_beginning_of_a_file_is_valid(void **state UNUSED)
{
	char text[1024];

	for (int length = 0; profiler_config_template[length + 1]; length++) {
		struct profiler_config config;

		snprintf(text, sizeof(text), "%.*s", length, profiler_config_template);
		assert_int_equal(parse(text, &config), -EINVAL);
	}
}

static void prof_dir_starts_at_the_watched_directory(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{ "./", "w" },    { "", "w" },    { "./a/b/", "w/a/b" },  { "../a", "w/../a" },
		{ ".a", "w/.a" }, { "/a", "/a" }, { "~/a", "/home/u/a" }, { "/", "/" },
	};
	char path[PATH_MAX];

	setenv("HOME", "/home/u", 1);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(watch_output__resolve("w", cases[i][0], path), 0);
		assert_string_equal(path, cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_template_shows_the_defaults),
		cmocka_unit_test(options_reach_the_request_but_the_path_does_not),
		cmocka_unit_test(levels_and_activities_choose_the_content),
		cmocka_unit_test(other_spellings_mean_the_same),
		cmocka_unit_test(what_is_ignored_is_named_with_its_line),
		cmocka_unit_test(faults_are_refused_with_their_line),
		cmocka_unit_test(no_beginning_of_a_file_is_valid),
		cmocka_unit_test(prof_dir_starts_at_the_watched_directory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
