#include "tests/unit/collector/stores.h"

#include <postgresql/libpq-fe.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "tests/unit/common/folder.h"
#include "tests/unit/unit.h"

#define NOT_INSTALLED 77
#define POLL_US 20000
#define POLLS 15000

struct store *store;
char *store_dir;

static char server_url[128];

const char *stores__database(const char *dir)
{
	unsigned long long schema = XXH3_64bits(dir, strlen(dir));
	static char url[256];
	PGconn *connection;

	if (!*server_url)
		return NULL;
	connection = PQconnectdb(server_url);
	snprintf(url, sizeof(url),
		 "SET client_min_messages = error; CREATE SCHEMA IF NOT EXISTS s%llx", schema);
	PQclear(PQexec(connection, url));
	PQfinish(connection);
	snprintf(url, sizeof(url), "%s options=-csearch_path=s%llx", server_url, schema);
	return url;
}

int stores__open(const char *dir, enum store_mode mode, struct store **out)
{
	return store__connect(dir, stores__database(dir), mode, out);
}

int stores__set_up(UNUSED void **state)
{
	store_dir = folder__new();
	return stores__open(store_dir, STORE_WRITE, &store);
}

int stores__tear_down(UNUSED void **state)
{
	store__free(store);
	folder__free(store_dir);
	return 0;
}

/* Returns 0 once it answers, or else its exit status. */
static int wait_for_server(pid_t server)
{
	int status = 0;

	for (int i = 0; i < POLLS; i++) {
		if (PQping(server_url) == PQPING_OK)
			return 0;
		if (waitpid(server, &status, WNOHANG))
			return WEXITSTATUS(status) ?: 1;
		usleep(POLL_US);
	}
	return 1;
}

static int run_on_postgres(const struct CMUnitTest *tests, size_t count, char *folder)
{
	char *argv[] = {
		"tests/postgres/serve", folder, "-F", "-c", "log_min_messages=panic", NULL
	};
	pid_t server;
	int status;

	snprintf(server_url, sizeof(server_url), "host=%s port=5432 user=lockstep dbname=postgres",
		 folder);
	if (posix_spawn(&server, argv[0], NULL, NULL, argv, environ)) {
		print_error("cannot run %s; run this test from the top of the tree\n", argv[0]);
		return 1;
	}
	status = wait_for_server(server);
	if (status == NOT_INSTALLED) {
		print_message("[  SKIPPED ] on PostgreSQL, which needs `scripts/deps test`\n");
		return 0;
	}
	if (status)
		return status;
	status = _cmocka_run_group_tests("PostgreSQL", tests, count, NULL, NULL);
	kill(server, SIGINT);
	waitpid(server, NULL, 0);
	return status;
}

int stores__run(const struct CMUnitTest *tests, size_t count)
{
	int failed = _cmocka_run_group_tests("SQLite", tests, count, NULL, NULL);
	/* The server's user must be able to reach it, and a socket's path is short. */
	char *folder = strdup("/tmp/lockstep-postgres-XXXXXX");

	if (!folder || !mkdtemp(folder))
		abort();
	print_message("The same on PostgreSQL:\n");
	failed |= run_on_postgres(tests, count, folder);
	folder__free(folder);
	*server_url = '\0';
	return failed;
}
