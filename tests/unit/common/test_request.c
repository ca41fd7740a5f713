#include <stdio.h>

#include "common/request.h"
#include "tests/unit/unit.h"

#define SENT_NS (1700000000 * NS_PER_S)
#define START "{'version':1,'id':'a','job':'j'"

static struct request_error error;

static struct request *parse(const char *quoted)
{
	char text[512];

	snprintf(text, sizeof(text), "%s", quoted);
	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	return request__parse(text, strlen(text), SENT_NS, &error);
}

static void defaults_are_cheap_and_bounded(void **state UNUSED)
{
	struct request *r = parse("\xef\xbb\xbf" START "}\r\n");

	assert_int_equal(r->type, REQUEST_START);
	assert_int_equal(r->duration_ns, 2 * NS_PER_S);
	assert_int_equal(r->expires_ns, SENT_NS + 60 * NS_PER_S);
	assert_true(r->max_duration_ns && r->max_size_bytes && r->cpu && r->device);
	assert_false(r->with_stack || r->record_shapes || r->profile_memory || r->with_flops ||
		     r->with_modules);
	assert_string_equal(json_string_value(json_object_get(r->json, "sent")),
			    "2023-11-14T22:13:20.000000000Z");
	request__free(r);
}

static void times_stay_exact(void **state UNUSED)
{
	struct request *r =
		parse(START ",'start_time':'2023-11-14T23:13:21.000000007+01:00','duration':0.25}");

	assert_int_equal(r->start_ns, SENT_NS + NS_PER_S + 7);
	assert_int_equal(r->duration_ns, 250 * NS_PER_MS);
	request__free(r);
}

static void each_fault_is_named(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{ "", "0 bytes" },
		{ START ",'mode':'off'}", "needs \"type\"" },
		{ START ",'type':'mode','mode':'of'}", "sampled, on-demand, off or default" },
		{ START ",'type':'mode','mode':'off','process':'p'}", "job, ranks, nodes or pids" },
		{ "{\n'version':", "line 2" },
		{ "[1]", "JSON object" },
		{ "{'id':'a'}", "\"version\" is missing" },
		{ "{'version':2,'novel':1}", "version 2 is unknown" },
		{ "{'version':1,'type':'dance'}", "\"type\"" },
		{ "{'version':1,'job':'j'}", "\"id\"" },
		{ "{'version':1,'job':'j','id':'../x'}", "\"id\"" },
		{ "{'version':1,'id':'a'}", "no target" },
		{ START ",'job':'k'}", "duplicate" },
		{ START ",'ranks':[]}", "\"ranks\"" },
		{ START ",'ranks':[-1]}", "\"ranks\"" },
		{ START ",'duration':'soon'}", "\"duration\"" },
		{ START ",'duration':-1}", "\"duration\"" },
		{ START ",'duration':1e300}", "\"duration\"" },
		{ START ",'ago':'2m'}", "to 60s" },
		{ START ",'start_time':'+5s'}", "\"start_time\"" },
		{ START ",'start_time':1600000000}", "in the past" },
		{ START ",'steps':1,'duration':1}", "only one" },
		{ START ",'steps':1,'ago':1}", "only one" },
		{ START ",'cpu':'yes'}", "true or false" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_null(parse(cases[i][0]));
		assert_contains(error.text, cases[i][1]);
	}
	assert_null(
		request__parse("{", REQUEST_MAX_BYTES + 1, SENT_NS, &(struct request_error){ 0 }));
}

static void the_first_step_follows_kineto(void **state UNUSED)
{
	struct request r = { .start_step = 8, .warmup_steps = 5, .round_up = 100 };

	assert_int_equal(request__first_step(&r, 3), 8);
	assert_int_equal(request__first_step(&r, 9), 100);
	assert_int_equal(request__first_step(&r, 95), 100);
	assert_int_equal(request__first_step(&r, 96), 200);
	assert_int_equal(request__first_step(&(struct request){ .start_step = -1 }, 9), 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults_are_cheap_and_bounded),
		cmocka_unit_test(times_stay_exact),
		cmocka_unit_test(each_fault_is_named),
		cmocka_unit_test(the_first_step_follows_kineto),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
