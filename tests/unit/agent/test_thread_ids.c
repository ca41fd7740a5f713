/* In one namespace both ids are the same, and are found in the same way. */
#include <pthread.h>
#include <stdbool.h>
#include <unistd.h>

#include "agent/rings/thread_ids.h"
#include "common/macros.h"
#include "tests/unit/unit.h"

#define INVENTED_TID 0x7fffffff

static struct thread_ids ids;

static void *find_self(void *found)
{
	*(bool *)found = thread_ids__find(&ids, getpid(), gettid()) == (uint32_t)gettid();
	return NULL;
}

static bool finds_a_new_thread(void)
{
	bool found = false;
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, find_self, &found), 0);
	pthread_join(thread, NULL);
	return found;
}

static void only_an_unknown_thread_costs_a_listing(UNUSED void **state)
{
	assert_true(finds_a_new_thread());
	ids.listed = 0;
	assert_int_equal(thread_ids__find(&ids, getpid(), gettid()), gettid());
	assert_int_equal(ids.listed, 0);
	assert_true(finds_a_new_thread());
	assert_true(ids.listed > 0);
}

static void invented_ids_use_up_the_listings_and_spare_known_threads(UNUSED void **state)
{
	ids.listed = THREAD_IDS_MAX_LISTED - 1;
	assert_int_equal(thread_ids__find(&ids, getpid(), INVENTED_TID), 0);
	assert_false(finds_a_new_thread());
	assert_int_equal(thread_ids__find(&ids, getpid(), gettid()), gettid());
}

static int tear_down(UNUSED void **state)
{
	vector__free(&ids.pairs);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(only_an_unknown_thread_costs_a_listing, tear_down),
		cmocka_unit_test_teardown(invented_ids_use_up_the_listings_and_spare_known_threads,
					  tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
