/* The data folder's owner may have put anything where the agent writes and reads. */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/journal.h"
#include "tests/unit/common/folder.h"
#include "tests/unit/unit.h"

static char *folder;

static int set_up(UNUSED void **state)
{
	folder = folder__new();
	return 0;
}

static int tear_down(UNUSED void **state)
{
	folder__free(folder);
	return 0;
}

static const char *path_of(const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return path;
}

static void a_link_in_place_of_the_draft_is_not_written_through(UNUSED void **state)
{
	assert_int_equal(symlink("other", path_of("modes.json.part")), 0);
	journal__save(folder, "modes", json_true());
	assert_int_equal(access(path_of("other"), F_OK), -1);
	assert_true(json_is_true(journal__load(folder, "modes")));
}

static void a_fifo_in_place_of_the_journal_does_not_block(UNUSED void **state)
{
	assert_null(journal__load(folder, "modes"));
	assert_int_equal(mkfifo(path_of("modes.json"), 0600), 0);
	assert_null(journal__load(folder, "modes"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_link_in_place_of_the_draft_is_not_written_through),
		TEST(a_fifo_in_place_of_the_journal_does_not_block),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
