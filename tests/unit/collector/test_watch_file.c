#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/cli/watch/file.h"
#include "tests/unit/common/folder.h"
#include "tests/unit/unit.h"

static char *folder;
static struct watch_file *file;
static uint64_t now_ns;

static void put(const char *path, const char *text)
{
	FILE *out = fopen(path, "we");

	assert_non_null(out);
	fputs(text, out);
	fclose(out);
}

static int set_up(void **state UNUSED)
{
	folder = folder__new();
	assert_int_equal(chdir(folder), 0);
	put("config", "first");
	file = watch_file__new("config");
	return !file;
}

static int tear_down(void **state UNUSED)
{
	int err = chdir("/");

	watch_file__free(file);
	folder__free(folder);
	return err;
}

static const char *check_after(uint64_t ns)
{
	now_ns += ns;
	return watch_file__check(file, now_ns);
}

static void assert_no_save(void)
{
	for (int i = 0; i < 3; i++)
		assert_null(check_after(WATCH_FILE_QUIET_NS));
}

static void assert_one_save(const char *expected)
{
	const char *text;

	assert_null(check_after(1));
	text = check_after(WATCH_FILE_QUIET_NS);
	assert_non_null(text);
	assert_string_equal(text, expected);
	assert_no_save();
}

static void only_a_write_is_a_save(void **state UNUSED)
{
	const struct timespec times[2] = { { .tv_sec = 1 }, { .tv_sec = 1 } };

	assert_no_save();
	assert_int_equal(chmod("config", 0600), 0);
	put("config.swp", "other");
	assert_no_save();
	assert_int_equal(utimensat(AT_FDCWD, "config", times, 0), 0);
	assert_one_save("first");
	put("config", "later"); /* with the same size and time, as `cp -p` may leave */
	assert_int_equal(utimensat(AT_FDCWD, "config", times, 0), 0);
	assert_one_save("later");
}

static void the_stages_of_a_save_count_once(void **state UNUSED)
{
	assert_int_equal(rename("config", "config~"), 0);
	assert_null(check_after(WATCH_FILE_QUIET_NS));
	put("config", "");
	assert_null(check_after(WATCH_FILE_QUIET_NS - 1));
	put("config", "sec");
	assert_null(check_after(WATCH_FILE_QUIET_NS - 1));
	assert_null(check_after(WATCH_FILE_QUIET_NS - 1));
	put("config", "second");
	assert_one_save("second");
}

static void a_rename_is_a_save_even_of_the_same_text(void **state UNUSED)
{
	put("draft", "first");
	assert_int_equal(rename("draft", "config"), 0);
	assert_one_save("first");
}

static void a_file_may_go_and_come_back(void **state UNUSED)
{
	assert_int_equal(rename("config", "away"), 0);
	assert_no_save();
	assert_int_equal(mkfifo("config", 0600), 0);
	assert_no_save();
	assert_int_equal(rename("away", "config"), 0);
	assert_no_save();
	assert_int_equal(unlink("config"), 0);
	assert_no_save();
	put("config", "again");
	assert_one_save("again");
}

static void swap_data(const char *generation, const char *text)
{
	char path[PATH_MAX];

	assert_int_equal(mkdir(generation, 0700), 0);
	snprintf(path, sizeof(path), "%s/config", generation);
	put(path, text);
	assert_int_equal(symlink(generation, "..data_tmp"), 0);
	assert_int_equal(rename("..data_tmp", "..data"), 0);
}

static void a_config_map_is_saved_when_its_text_changes(void **state UNUSED)
{
	swap_data("..1", "one");
	assert_int_equal(unlink("config"), 0);
	assert_int_equal(symlink("..data/config", "config"), 0);
	assert_one_save("one");
	swap_data("..2", "one");
	assert_no_save();
	swap_data("..3", "two");
	assert_one_save("two");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(only_a_write_is_a_save, set_up, tear_down),
		cmocka_unit_test_setup_teardown(the_stages_of_a_save_count_once, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_rename_is_a_save_even_of_the_same_text, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_file_may_go_and_come_back, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_config_map_is_saved_when_its_text_changes, set_up,
						tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
