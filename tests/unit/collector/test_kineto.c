/* The reader of profiler files, fed from memory. */
#include <errno.h>

#include "collector/analysis/calls.h"
#include "collector/import/kineto.h"
#include "tests/unit/unit.h"

#define MOST_RECORDS 8

static const char sample[] =
	"{\"a\":{\"b\":[1,-2.5e+3,true,false,null,NaN,-Infinity]},\"traceEvents\":[\n"
	"{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":1,\"tid\":\"2\",\"args\":{\"name\":\"t\"}},"
	"{\"ph\":\"B\",\"name\":\"outer\",\"pid\":1,\"tid\":\"main\",\"ts\":\"1.5\"},"
	"{\"args\": { \"grid\": [4, 5, 6], \"x\": {\"stream\": 1} "
	"},\"ph\":\"X\",\"cat\":\"Kernel\","
	"\"name\":\"\\u00e9\\ud83d\\ude00\\ud83d\\n\",\"pid\":3,\"tid\":\"stream 7\","
	"\"ts\":1712195495505582.988,\"dur\":2e-3},"
	"{\"ph\":\"s\",\"cat\":\"ac2g\",\"id\":1,\"ts\":1},"
	"{\"ph\":\"i\",\"name\":\"mark\",\"ts\":2,\"s\":\"g\"},"
	"{\"ph\":\"E\",\"pid\":1,\"tid\":\"main\",\"ts\":4},"
	"{\"ph\":\"B\",\"name\":\"ProfilerStep#3\",\"pid\":1,\"tid\":2,\"ts\":5},]}";

struct seen {
	size_t count;
	struct kineto_record records[MOST_RECORDS];
	char names[MOST_RECORDS][64], details[MOST_RECORDS][128];
	struct kineto_outcome outcome;
};

static int on_event(void *context, const struct kineto_record *record, const char *name,
		    const char *detail)
{
	struct seen *seen = context;
	size_t slot = seen->count++ % MOST_RECORDS;

	assert_int_equal(strlen(name), record->name_bytes);
	assert_int_equal(strlen(detail), record->detail_bytes);
	seen->records[slot] = *record;
	snprintf(seen->names[slot], sizeof(seen->names[slot]), "%s", name);
	snprintf(seen->details[slot], sizeof(seen->details[slot]), "%s", detail);
	return 0;
}

static int on_thread(UNUSED void *context, UNUSED uint32_t pid, UNUSED uint32_t tid,
		     UNUSED const char *name)
{
	return 0;
}

static int on_process(void *context, uint32_t pid, const char *name)
{
	return on_thread(context, pid, 0, name);
}

static int on_member(UNUSED void *context, UNUSED const char *key, const struct scan_value *value)
{
	assert_true(value->text.length);
	return 0;
}

static int read_text(const char *text, size_t length, struct seen *seen)
{
	const struct kineto_visitor visitor = { on_event,  on_thread, on_process,
						on_member, seen,      { 0 } };
	FILE *file = fmemopen((void *)text, length, "r");
	int err;

	assert_non_null(file);
	*seen = (struct seen){ 0 };
	err = kineto__read(file, &visitor, &seen->outcome);
	fclose(file);
	return err;
}

static void check_sample(const struct seen *seen)
{
	const struct kineto_record *kernel = &seen->records[0];

	assert_int_equal(seen->count, 3);
	assert_int_equal(kernel->kind, WIRE__KIND__KIND_KERNEL);
	assert_int_equal(kernel->start_ns, 1712195495505582988);
	assert_int_equal(kernel->duration_ns, 2);
	assert_int_equal(kernel->device, 3);
	assert_int_equal(kernel->stream, 7);
	assert_int_equal(kernel->grid[2], 6);
	assert_string_equal(seen->names[0], "é😀?\n");
	assert_string_equal(
		seen->details[0],
		"{\"cat\":\"Kernel\",\"args\":{\"grid\":[4,5,6],\"x\":{\"stream\":1}}}");
	assert_string_equal(seen->details[1], "{\"ph\":\"i\",\"s\":\"g\"}");
	assert_string_equal(seen->names[2], "outer");
	assert_int_equal(seen->records[2].duration_ns, 2500);
	assert_int_equal(seen->outcome.untimed, 1);
}

static void a_block_may_end_at_any_byte(UNUSED void **state)
{
	const size_t block = 256 << 10;
	char *text = malloc(block + sizeof(sample));
	struct seen seen;

	assert_non_null(text);
	for (size_t split = 0; split < sizeof(sample); split++) {
		memset(text, ' ', block);
		memcpy(text + block - split, sample, sizeof(sample));
		assert_int_equal(read_text(text, block - split + strlen(sample), &seen), 0);
		check_sample(&seen);
	}
	free(text);
}

static void every_cut_is_found_where_it_is(UNUSED void **state)
{
	struct seen seen;

	for (size_t length = 1; length < strlen(sample); length++) {
		assert_int_equal(read_text(sample, length, &seen), -EBADMSG);
		assert_int_equal(seen.outcome.fault.position.byte, length);
		assert_string_equal(seen.outcome.fault.reason, "the file is cut short");
	}
}

static void a_changed_byte_is_read_or_refused(UNUSED void **state)
{
	static const char bytes[] = "\"\\[}9\xff";
	char text[sizeof(sample)];
	struct seen seen;

	for (size_t at = 0; at < strlen(sample); at++) {
		int err;

		memcpy(text, sample, sizeof(sample));
		text[at] = bytes[at % sizeof(bytes)];
		err = read_text(text, strlen(sample), &seen);
		assert_true(!err || (err == -EBADMSG && seen.outcome.fault.reason[0]));
	}
}

static void numbers_are_exact(UNUSED void **state)
{
	static const struct {
		const char *text;
		int64_t ns;
	} good[] = { { "0", 0 },
		     { "-1.5", -1500 },
		     { "0.0005", 1 },
		     { "0.00049", 0 },
		     { "1.712195495505582988E+15", 1712195495505582988 },
		     { "1e-999", 0 },
		     { "\"12\"", 12000 },
		     { "9223372036854775.807", INT64_MAX } };
	static const char *const bad[] = { "",    "-", "null", "1e", "1x", "9223372036854775.808",
					   "1e99" };
	int64_t ns;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_true(slice__fixed(SLICE(good[i].text), 3, &ns));
		assert_int_equal(ns, good[i].ns);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(slice__fixed(SLICE(bad[i]), 3, &ns));
}

static void print_stretch(void *out, int64_t start_ns, int64_t end_ns, const struct call *call)
{
	fprintf(out, "%d-%d", (int)start_ns, (int)end_ns);
	for (; call; call = call->parent)
		fprintf(out, " %s", call->site->name);
	fputc(';', out);
}

static void an_annotation_outlasts_the_call_that_opens_it(UNUSED void **state)
{
	struct call_span items[3];
	struct call_tree tree;
	char text[128] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	call_tree__init(&tree);
	items[0] = (struct call_span){ 3, 8, call_tree__add_range(&tree, NULL, "mark", false) };
	items[1] = (struct call_span){ 2, 4,
				       call_tree__add_range(&tree, NULL, "p.py(2): enter", true) };
	items[2] = (struct call_span){ 0, 9,
				       call_tree__add_range(&tree, NULL, "m.py(1): main", true) };
	call_tree__sweep(&tree, &(struct call_spans){ items, 3, 3 }, print_stretch, out);
	fclose(out);
	assert_string_equal(text, "0-2 main;2-3 enter main;3-8 mark main;8-9 main;");
	call_tree__clear(&tree);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_block_may_end_at_any_byte),
		cmocka_unit_test(every_cut_is_found_where_it_is),
		cmocka_unit_test(a_changed_byte_is_read_or_refused),
		cmocka_unit_test(numbers_are_exact),
		cmocka_unit_test(an_annotation_outlasts_the_call_that_opens_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
