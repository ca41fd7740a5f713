/* marked.c - uses every function of lockstep.h, and prints the id of its capture. */
#include <assert.h>
#include <errno.h>
#include <stdio.h>

#include "agent/inject/lockstep.h"

static void check(int result, int expected)
{
	assert(result == expected);
}

int main(void)
{
	char id[LOCKSTEP_CAPTURE_ID_BYTES] = "none";
	int has_agent;

	check(lockstep_api_version(), LOCKSTEP_API_VERSION);
	check(lockstep_is_active(), 0);
	check(lockstep_stop(NULL), -ENOENT);
	check(lockstep_add_metadata("", "value"), -EINVAL);
	check(lockstep_add_metadata("language", "C"), 0);
	check(lockstep_start("from C", LOCKSTEP_WITH_STACK), 0);
	check(lockstep_start("from C", 0), -EALREADY);
	has_agent = !lockstep_capture_id(id);
	check(lockstep_is_active(), has_agent);
	for (int i = 0; i < 3; i++) {
		uint64_t action;

		errno = EDOM;
		action = lockstep_action_start("work");
		check(lockstep_action_stop(action), 0);
		check(lockstep_action_stop(action), -ENOENT);
		lockstep_step();
		check(errno, EDOM);
	}
	check(lockstep_stop("another"), -EINVAL);
	check(lockstep_stop("from C"), 0);
	check(lockstep_is_active(), 0);
	puts(id);
	return 0;
}
