/* Every output, in this process so that the sanitizers see it, on values at the edge of the schema.
 */
#include <float.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "collector/export/profile/text.h"
#include "collector/export/trace/routes.h"
#include "tests/unit/collector/batches.h"

#define KIND_FROM_THE_FUTURE 99

static char dir[] = "/tmp/lockstep-outputs-XXXXXX";
static const char *const stacks[] = { "", "[truncated]",
				      "main;f (a.py:1);unk_@0x1;unk_@0x2;s_[k]" };

static void fill(struct batch *profile, struct batch *chunk, Wire__Kind kind, int variant)
{
	struct batch_thread thread = { .pid = UINT32_MAX - variant % 2,
				       .tid = variant,
				       .rank = variant % 2 ? INT32_MAX : INT32_MIN,
				       .name = "" };
	Wire__Total *total =
		batch__total(profile, kind, batch__thread(profile, thread), stacks[variant], 1);
	Wire__Event *event;

	total->weight = total->duration_ns = variant ? DBL_MAX : 0;
	total->count = variant ? UINT64_MAX : 0;
	if (kind == WIRE__KIND__KIND_OVERHEAD || kind == WIRE__KIND__KIND_OBSERVED ||
	    kind == WIRE__KIND__KIND_KERNEL_DURATIONS)
		return; /* these are only ever totals */
	event = batch__event(chunk, kind, batch__thread(chunk, thread), stacks[variant],
			     variant == 1 ? INT64_MIN : INT64_MAX, UINT64_MAX);
	event->name = event->detail = batch__string(chunk, variant ? "[\"\n" : "");
	event->correlation = event->stream = event->bytes = UINT64_MAX * variant;
	event->number = INT64_MIN;
	event->weight = DBL_MAX;
}

static int make_store(UNUSED void **state)
{
	struct batch *profile = batch__new((struct batch_header){ .sequence = 1 });
	struct batch *chunk =
		batch__new((struct batch_header){ .sequence = 2, .capture = "c", .last = true });
	struct store *store;

	assert_non_null(mkdtemp(dir));
	assert_int_equal(store__open(dir, STORE_WRITE, &store), 0);
	for (int variant = 0; variant < (int)ARRAY_SIZE(stacks); variant++) {
		for (unsigned int i = 0; i < wire__kind__descriptor.n_values; i++)
			fill(profile, chunk, wire__kind__descriptor.values[i].value, variant);
		fill(profile, chunk, KIND_FROM_THE_FUTURE, variant);
	}
	assert_int_equal(batch__store(profile, store), 0);
	assert_int_equal(batch__store(chunk, store), 0);
	store__free(store);
	return 0;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
			UNUSED struct FTW *walk)
{
	return remove(path);
}

static int remove_store(UNUSED void **state)
{
	return nftw(dir, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

/* Returns the body, which the caller frees. Without a handler, the path's own is used. */
static char *get(const char *path, api_handler handler, const struct api_parameter *parameters)
{
	struct api_request request = { .path = path, .parameters = parameters };
	struct api_services services = { .data_dir = dir };
	struct api_call call = { .request = &request, .services = &services };
	struct api_route route = *api__route(&call, "GET");
	char *body = NULL;
	size_t bytes = 0;

	route.handler = handler ?: route.handler;
	call.out = open_memstream(&body, &bytes);
	api__dispatch(&call, &route);
	assert_int_equal(fclose(call.out), 0);
	assert_string_equal(call.error ?: "", "");
	assert_int_equal(call.status, API_OK);
	assert_true(bytes > 0);
	api_call__clear(&call);
	return body;
}

#define PARAMETERS(...) ((struct api_parameter[]){ { "job", "job" }, __VA_ARGS__, { 0 } })

static void test_every_profile_is_written(UNUSED void **state)
{
	static const char *const formats[] = { "text", "collapsed", "svg", "pprof", "pstats" };
	const size_t diff_formats = 3;

	for (const char *const *type = profile_type_names; *type; type++) {
		for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
			free(get("/api/v1/profile", NULL,
				 PARAMETERS({ "type", *type }, { "format", formats[i] })));
			if (i < diff_formats)
				free(get("/api/v1/diff", NULL,
					 PARAMETERS({ "type", *type }, { "format", formats[i] },
						    { "vs-rank", "2147483647" },
						    { "group-unnamed", "true" })));
		}
	}
}

static int annotate(UNUSED struct api_call *call, const struct store_selection *capture,
		    json_t *summary)
{
	return json_object_set_new(summary, "annotated", json_string(capture->capture));
}

static int annotated_trace(struct api_call *call)
{
	return api__annotated_trace(call, annotate);
}

static void test_a_trace_is_json_with_what_the_hook_added(UNUSED void **state)
{
	char *body = get("/api/v1/trace", annotated_trace, PARAMETERS({ "capture", "c" }));
	json_t *trace = json_loads(body, JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, NULL);

	assert_non_null(trace);
	assert_string_equal(
		json_string_value(json_object_get(json_object_get(trace, "lockstep"), "annotated")),
		"c");
	assert_non_null(strstr(body, "3 events from a newer agent"));
	json_decref(trace);
	free(body);
	body = get("/api/v1/trace", NULL, PARAMETERS({ "gzip", "true" }));
	assert_memory_equal(body, "\x1f\x8b", 2);
	free(body);
}

static void test_a_thread_dump_has_every_thread(UNUSED void **state)
{
	char *body = get("/api/v1/stacks", NULL, PARAMETERS({ "format", "text" }));

	assert_non_null(strstr(body, "3 threads in 3 groups"));
	free(body);
	free(get("/api/v1/stacks", NULL, PARAMETERS({ "format", "json" })));
}

static void test_limits(UNUSED void **state)
{
	static const char *const bad[] = { "",     "0",   "-1",     "0.0", "1.01",
					   "101%", "nan", "5 rows", "%" };
	static const struct {
		const char *text;
		size_t rows;
	} good[] = { { "1", 1 }, { "500", 100 }, { "1.0", 100 }, { "0.07", 7 }, { "0.1%", 1 } };
	struct text_limit limit;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_not_equal(text_limit__parse(bad[i], &limit), 0);
	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_int_equal(text_limit__parse(good[i].text, &limit), 0);
		assert_int_equal(text_limit__apply(limit, 100), good[i].rows);
	}
}

static void assert_json(char *body)
{
	json_t *json = json_loads(body, 0, NULL);

	assert_true(json_is_object(json));
	json_decref(json);
	free(body);
}

static void test_every_view_is_json(UNUSED void **state)
{
	static const char *const limits[] = { "1", "4", "1000" };

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		for (const char *const *type = profile_type_names; *type; type++)
			assert_json(get("/api/v1/flame", NULL,
					PARAMETERS({ "type", *type }, { "max-nodes", limits[i] },
						   { "vs-capture", "c" })));
		assert_json(get("/api/v1/timeline", NULL,
				PARAMETERS({ "host", "true" }, { "max-slices", limits[i] })));
	}
	assert_json(get("/api/v1/series", NULL, PARAMETERS({ "rows", "1" })));
	assert_json(get("/api/v1/series", NULL, PARAMETERS({ "last-rank", "0" })));
	assert_json(get("/api/v1/fleet", NULL, NULL));
	free(get("/api/v1/report/html", NULL, PARAMETERS({ "always-on", "true" })));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_profile_is_written),
		cmocka_unit_test(test_every_view_is_json),
		cmocka_unit_test(test_a_trace_is_json_with_what_the_hook_added),
		cmocka_unit_test(test_a_thread_dump_has_every_thread),
		cmocka_unit_test(test_limits),
	};

	return cmocka_run_group_tests(tests, make_store, remove_store);
}
