/* The readers of text inside the trace exports. tests/e2e/test_readers.py checks whole traces. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>

#include "collector/export/trace/json_text.h"
#include "collector/export/trace/rank_stream.h"
#include "common/macros.h"

#define OBJECT "{ \"a\\\"\" : [1, {\"b\": \"]}\"}] ,\n\"b\":\"x,\\\\\", \"c\": -1.50 }"

static void test_members_are_found_as_written(UNUSED void **state)
{
	assert_true(slice__is(json_text__find(SLICE(OBJECT), "a\\\""), "[1, {\"b\": \"]}\"}]"));
	assert_true(slice__is(json_text__find(SLICE(OBJECT), "b"), "\"x,\\\\\""));
	assert_true(slice__is(json_text__find(SLICE(OBJECT), "c"), "-1.50"));
	assert_null(json_text__find(SLICE(OBJECT), "d").at);
	assert_true(json_text__is_valid(SLICE(OBJECT)));
	assert_false(json_text__is_valid(SLICE("1}, {\"ph\": \"X\"")));
	assert_false(json_text__is_valid(SLICE("[nan]")));
}

static void test_cut_text_is_not_read_past_its_end(UNUSED void **state)
{
	for (size_t length = 1; length < strlen(OBJECT); length++) {
		char *copy = malloc(length);

		assert_non_null(copy);
		memcpy(copy, OBJECT, length);
		assert_null(json_text__find((struct slice){ copy, length }, "c").at);
		assert_false(json_text__is_valid((struct slice){ copy, length }));
		free(copy);
	}
}

static int log_open(int32_t rank, void *log)
{
	fprintf(log, "<%d:", rank);
	return 0;
}

static int log_write(const char *data, size_t count, void *log)
{
	fwrite(data, 1, count, log);
	return 0;
}

static int log_close(void *log)
{
	fputc('>', log);
	return 0;
}

static void expect_split(const char *reply, size_t piece, const char *expected, bool is_whole)
{
	char *text;
	size_t length;
	FILE *log = open_memstream(&text, &length);
	FILE *stream = rank_stream__split(
		(struct rank_stream_sink){ log_open, log_write, log_close, log });

	for (size_t at = 0; at < strlen(reply); at += piece) {
		fwrite(reply + at, 1, MIN(piece, strlen(reply) - at), stream);
		(void)fflush(stream);
	}
	assert_int_equal(fclose(stream), is_whole ? 0 : EOF);
	assert_int_equal(fclose(log), 0);
	assert_string_equal(text, expected);
	free(text);
}

static void test_rank_files_survive_any_cutting(UNUSED void **state)
{
	char *reply;
	size_t length;
	FILE *out = open_memstream(&reply, &length), *file;

	rank_stream__begin(out);
	file = rank_stream__open_file(out, 3);
	fputs("end 0\nrank 9\n", file);
	assert_int_equal(fclose(file), 0);
	assert_int_equal(fclose(rank_stream__open_file(out, 12)), 0);
	assert_int_equal(fclose(out), 0);
	for (size_t piece = 1; piece <= length; piece++)
		expect_split(reply, piece, "<3:end 0\nrank 9\n><12:>", true);
	free(reply);
}

static void test_a_bad_reply_finishes_no_file(UNUSED void **state)
{
	expect_split("", 1, "", false);
	expect_split("lockstep-ranks 2\nrank 0\nend 0\n", 9, "", false);
	expect_split("lockstep-ranks 1\nrank -1\nend 0\n", 9, "", false);
	expect_split("lockstep-ranks 1\nrank 0\ndata 5\nab", 9, "<0:ab", false);
	expect_split("lockstep-ranks 1\nrank 0\nfailed\nend 0\n", 9, "<0:", false);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_members_are_found_as_written),
		cmocka_unit_test(test_cut_text_is_not_read_past_its_end),
		cmocka_unit_test(test_rank_files_survive_any_cutting),
		cmocka_unit_test(test_a_bad_reply_finishes_no_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
