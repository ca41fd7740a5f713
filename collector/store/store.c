#include "collector/store/store.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "collector/store/schema.h"
#include "collector/store/sql.h"
#include "common/log.h"

#define BUSY_TIMEOUT_MS 10000

struct store {
	sqlite3 *db;
	enum store_mode mode;
};

static int connect_to(struct store *store, const char *path)
{
	int flags = store->mode == STORE_WRITE ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE
					       : SQLITE_OPEN_READONLY;
	int persist = 1;

	if (sqlite3_open_v2(path, &store->db, flags | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK) {
		int cause = sqlite3_system_errno(store->db) ?: EIO;

		if (cause != ENOENT || store->mode == STORE_WRITE)
			log_error("cannot open the store %s: %s", path, strerror(cause));
		return -cause;
	}
	sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
	/* Without these files, a user could not read a store in a directory that root owns. */
	sqlite3_file_control(store->db, "main", SQLITE_FCNTL_PERSIST_WAL, &persist);
	if (store->mode == STORE_READ)
		return 0;
	/* A message is acknowledged after its commit, so the commit must outlast a power cut. */
	return sql__script(store,
			   "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216");
}

int store__open(const char *dir, enum store_mode mode, struct store **out)
{
	struct store *store = calloc(1, sizeof(*store));
	char path[PATH_MAX];
	int err;

	if (!store)
		return -ENOMEM;
	store->mode = mode;
	/* SQLite would take a path that starts with "file:" for a URI. */
	snprintf(path, sizeof(path), "%s%s/store.db", strncmp(dir, "file:", 5) ? "" : "./", dir);
	err = connect_to(store, path);
	if (!err) {
		err = schema__check(store, path);
		if (err == -ENOENT && mode == STORE_WRITE)
			err = schema__create(store);
	}
	if (err == -ENOENT && mode == STORE_READ)
		log_error("%s holds no profiles; make some with `lockstep run`, or name another "
			  "source with --data DIR or --collector URL",
			  dir);
	if (err) {
		store__free(store);
		return err;
	}
	*out = store;
	return 0;
}

void store__free(struct store *store)
{
	if (!store)
		return;
	sqlite3_close(store->db);
	free(store);
}

sqlite3 *store__database(struct store *store)
{
	return store->db;
}

int store__begin(struct store *store)
{
	return sql__script(store, store->mode == STORE_WRITE ? "BEGIN IMMEDIATE" : "BEGIN");
}

int store__commit(struct store *store)
{
	int err = sql__script(store, "COMMIT");

	if (err)
		store__rollback(store);
	return err;
}

void store__rollback(struct store *store)
{
	/* Some errors, such as a full disk, have ended the transaction already. */
	if (!sqlite3_get_autocommit(store->db))
		sql__script(store, "ROLLBACK");
}
