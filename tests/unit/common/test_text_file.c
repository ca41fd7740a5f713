#include <errno.h>
#include <stdlib.h>

#include "common/request.h"
#include "common/text_file.h"
#include "tests/unit/unit.h"

#define DECODE(literal, out) text_file__decode(literal, sizeof(literal) - 1, out)
#define assert_decodes(literal, expected)                                                          \
	do {                                                                                       \
		char *text_ = NULL;                                                                \
		assert_int_equal(DECODE(literal, &text_), 0);                                      \
		assert_string_equal(text_, expected);                                              \
		free(text_);                                                                       \
	} while (0)

static void marks_choose_the_encoding(void **state UNUSED)
{
	assert_decodes("\xef\xbb\xbfx=\xc3\xa9", "x=é");
	assert_decodes("\xff\xfex\0=\0\xe9\0\r\0\n\0", "x=é\n");
	assert_decodes("\xfe\xff\0x\0=\0\xe9", "x=é");
	assert_decodes("\xff\xfe\0\0x\0\0\0", "x");
	assert_decodes("\xff\xfe", "");
	assert_decodes("", "");
	assert_decodes("password=\xe9", "password=\xe9");
}

static void every_line_end_is_one_newline(void **state UNUSED)
{
	assert_decodes("a\r\nb\rc\n\r\nd\r", "a\nb\nc\n\nd\n");
}

static void what_is_not_text_is_refused(void **state UNUSED)
{
	char *text = NULL;

	assert_int_equal(DECODE("x\0=\0y\0", &text), -EILSEQ);
	assert_int_equal(DECODE("\xff\xfe\x00\xdcx\0", &text), -EILSEQ);
	assert_int_equal(text_file__read("/dev/zero", &text), -EFBIG);
	assert_int_equal(text_file__read("/", &text), -EISDIR);
	assert_null(text);
}

static void a_request_may_come_from_powershell(void **state UNUSED)
{
	const char *json = "{\"version\":1.0,\"ranks\":[2.0],\r\n\"id\":\"a\",\"job\":\"train\"}";
	char wide[128] = "\xff\xfe";
	struct request_error error;
	struct request *request;

	for (size_t i = 0; json[i]; i++)
		wide[2 + 2 * i] = json[i];
	request = request__parse(wide, 2 + 2 * strlen(json), NS_PER_S, &error);
	assert_non_null(request);
	assert_string_equal(request->job, "train");
	assert_true(request__names_number(request->ranks, 2));
	request__free(request);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(marks_choose_the_encoding),
		cmocka_unit_test(every_line_end_is_one_newline),
		cmocka_unit_test(what_is_not_text_is_refused),
		cmocka_unit_test(a_request_may_come_from_powershell),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
