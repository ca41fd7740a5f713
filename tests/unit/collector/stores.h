/* stores.h - runs a group of tests on SQLite and again on PostgreSQL. */
#ifndef LOCKSTEP_TESTS_STORES_H
#define LOCKSTEP_TESTS_STORES_H

#include "collector/store/store.h"

struct CMUnitTest;

/* Returns non-zero if a test failed. Without PostgreSQL, it says that it skips the second run. */
int stores__run(const struct CMUnitTest *tests, size_t count);
#define stores__run_tests(tests) stores__run(tests, sizeof(tests) / sizeof((tests)[0]))

/* An empty store for each test, and its directory. */
extern struct store *store;
extern char *store_dir;
int stores__set_up(void **state);
int stores__tear_down(void **state);
#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, stores__set_up, stores__tear_down)

/* Like store__open(), in the current run's engine. Each directory has a store of its own. */
int stores__open(const char *dir, enum store_mode mode, struct store **out);
/* The directory's `database` for store__connect(), until the next call. NULL on SQLite. */
const char *stores__database(const char *dir);

#endif
