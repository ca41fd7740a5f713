#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/check.h"
#include "agent/options.h"
#include "common/macros.h"
#include "tests/unit/unit.h"

static void test_a_pid_must_be_a_live_process(void **state UNUSED)
{
	struct scope scope = { 0 };
	char own[16];

	assert_int_equal(scope__add_pid(&scope, "0"), -EINVAL);
	assert_int_equal(scope__add_pid(&scope, "-1"), -EINVAL);
	assert_int_equal(scope__add_pid(&scope, "12x"), -EINVAL);
	assert_int_equal(scope__add_pid(&scope, "4294967297"), -EINVAL);
	assert_int_equal(scope__add_pid(&scope, "2147483647"), -ESRCH);
	assert_true(scope__is_empty(&scope));

	snprintf(own, sizeof(own), "%d", getpid());
	assert_int_equal(scope__add_pid(&scope, own), 0);
	assert_int_equal(scope.pids.items[0], getpid());
	assert_false(scope__is_empty(&scope));
	scope__release(&scope);
}

static void test_a_cgroup_must_be_of_version_2(void **state UNUSED)
{
	struct scope scope = { 0 };

	assert_int_equal(scope__add_cgroup(&scope, "/no/such/folder"), -ENOENT);
	assert_int_equal(scope__add_cgroup(&scope, "/proc"), -EINVAL);
	assert_true(scope__is_empty(&scope));
}

static int status_of(int argc, char **argv)
{
	struct agent_options options;
	int status = 0;
	bool goes_on = agent_options__parse(&options, argc, argv, &status);

	agent_options__release(&options);
	return goes_on ? 0 : status;
}

static void test_the_scope_is_never_widened_by_accident(void **state UNUSED)
{
	char *none[] = { "agent", NULL };
	char *both[] = { "agent", "--all", "--pid", "1", NULL };
	char *empty[] = { "agent", "--pid", "", NULL };
	char *check[] = { "agent", "--check", NULL };

	assert_int_equal(status_of(1, none), EXIT_USAGE);
	assert_int_equal(status_of(4, both), EXIT_USAGE);
	assert_int_equal(status_of(3, empty), EXIT_USAGE);
	assert_int_equal(status_of(2, check), 0);
}

static void test_early_6_1_kernels_are_warned_of(void **state UNUSED)
{
	assert_true(check__may_deadlock("6.1.19", "#1 SMP"));
	assert_true(check__may_deadlock("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)"));
	assert_false(check__may_deadlock("6.1.0-28-amd64", "#1 SMP Debian 6.1.119-1 (2024-11-22)"));
	assert_false(check__may_deadlock("6.1.55", "#1 SMP"));
	assert_false(check__may_deadlock("6.12.1", "#1 SMP"));
	assert_false(check__may_deadlock("5.15.0-91-generic", "#101-Ubuntu SMP"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_pid_must_be_a_live_process),
		cmocka_unit_test(test_a_cgroup_must_be_of_version_2),
		cmocka_unit_test(test_the_scope_is_never_widened_by_accident),
		cmocka_unit_test(test_early_6_1_kernels_are_warned_of),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
