/* sqlite.c - the store in one file of the data directory. */
#include <errno.h>
#include <inttypes.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

#include "collector/store/engine.h"
#include "common/hash.h"
#include "common/log.h"

#define APPLICATION_ID 0x4c4b5354 /* "LKST" */
#define BUSY_TIMEOUT_MS 10000
#define STATEMENTS_KEPT 256

struct prepared {
	sqlite3_stmt *statement;
	UT_hash_handle hh; /* by its text */
	bool running;
};

struct sqlite_store {
	struct store store;
	sqlite3 *db;
	struct prepared *prepared;
};

struct sqlite_row {
	struct sql_row row;
	sqlite3_stmt *statement;
};

static sqlite3 *database(struct store *store)
{
	return ((struct sqlite_store *)store)->db;
}

static sqlite3_stmt *statement_of(struct sql_row *row)
{
	return ((struct sqlite_row *)row)->statement;
}

static int report(sqlite3 *db)
{
	static _Atomic uint64_t full_ns;
	const char *remedy = "";

	switch (sqlite3_errcode(db)) {
	case SQLITE_FULL: /* writers try again until there is room */
		if (log__due(&full_ns))
			log_error("store %s: %s; free some space there",
				  sqlite3_db_filename(db, "main"), sqlite3_errmsg(db));
		return -ENOSPC;
	case SQLITE_NOTADB:
	case SQLITE_CORRUPT:
		remedy = "; move the file away, or use another --data directory";
		break;
	case SQLITE_READONLY:
	case SQLITE_CANTOPEN:
		remedy = "; check the permissions of its directory";
		break;
	default:
		break;
	}
	log_error("store %s: %s%s", sqlite3_db_filename(db, "main"), sqlite3_errmsg(db), remedy);
	return -EIO;
}

static int bind(sqlite3_stmt *statement, int index, const struct sql_argument *a)
{
	switch (a->type) {
	case SQL_INTEGER:
		return sqlite3_bind_int64(statement, index, a->integer);
	case SQL_REAL:
		return sqlite3_bind_double(statement, index, a->real);
	case SQL_TEXT:
		return sqlite3_bind_text64(statement, index, a->data, a->bytes, SQLITE_STATIC,
					   SQLITE_UTF8);
	default:
		return sqlite3_bind_blob64(statement, index, a->data, a->bytes, SQLITE_STATIC);
	}
}

static int step_through(struct store *store, sqlite3_stmt *statement, const struct sql_call *call)
{
	struct sqlite_row row = { { store->engine }, statement };
	int result = SQLITE_OK, err = 0;

	for (int i = 0; i < call->count && result == SQLITE_OK; i++)
		result = bind(statement, i + 1, &call->arguments[i]);
	if (result == SQLITE_OK)
		while (!err && (result = sqlite3_step(statement)) == SQLITE_ROW)
			err = call->visit ? call->visit(&row.row, call->context) : 0;
	if (!err && result != SQLITE_DONE)
		err = report(database(store));
	sqlite3_reset(statement);
	sqlite3_clear_bindings(statement);
	return err;
}

static struct prepared *keep(struct sqlite_store *s, sqlite3_stmt *statement)
{
	const char *sql = sqlite3_sql(statement);
	struct prepared *p =
		HASH_COUNT(s->prepared) < STATEMENTS_KEPT ? calloc(1, sizeof(*p)) : NULL;

	if (p) {
		p->statement = statement;
		HASH_ADD_KEYPTR(hh, s->prepared, sql, strlen(sql), p);
	}
	if (p && p->hh.tbl)
		return p;
	free(p);
	return NULL;
}

static int run(struct store *store, const struct sql_call *call)
{
	struct sqlite_store *s = (struct sqlite_store *)store;
	sqlite3_stmt *statement;
	struct prepared *p;
	int err;

	HASH_FIND_STR(s->prepared, call->sql, p);
	if (!p || p->running) {
		if (sqlite3_prepare_v2(s->db, call->sql, -1, &statement, NULL) != SQLITE_OK)
			return report(s->db);
		p = p ? NULL : keep(s, statement);
	}
	if (!p) {
		err = step_through(store, statement, call);
		sqlite3_finalize(statement);
		return err;
	}
	p->running = true;
	err = step_through(store, p->statement, call);
	p->running = false;
	return err;
}

static int script(struct store *store, const char *statements)
{
	sqlite3 *db = database(store);

	return sqlite3_exec(db, statements, NULL, NULL, NULL) == SQLITE_OK ? 0 : report(db);
}

static int begin(struct store *store, UNUSED bool takes_turn)
{
	return script(store, store->mode == STORE_WRITE ? "BEGIN IMMEDIATE" : "BEGIN");
}

static bool in_transaction(struct store *store)
{
	return !sqlite3_get_autocommit(database(store));
}

static int commit(struct store *store)
{
	return script(store, "COMMIT");
}

static void roll_back(struct store *store)
{
	/* Some errors, such as a full disk, have ended the transaction already. */
	if (in_transaction(store))
		script(store, "ROLLBACK");
}

/* New messages reuse free pages, so the file shrinks only when much of it is empty. */
static int trim(struct store *store)
{
	int64_t pages = 0, unused = 0, left = 0;
	int err = sql__integer(store, &pages, "PRAGMA page_count", "");

	err = err ?: sql__integer(store, &unused, "PRAGMA freelist_count", "");
	if (err || unused * 10 < pages)
		return err;
	err = script(store, "PRAGMA incremental_vacuum(8192)");
	err = err ?: sql__integer(store, &left, "PRAGMA freelist_count", "");
	return err ?: left < unused;
}

static int read_version(struct store *store, int64_t *version)
{
	int64_t objects = 0, application = 0;
	int err = sql__integer(store, &objects, "SELECT count(*) FROM sqlite_master", "");

	*version = 0;
	if (err || (!objects && (store->mode == STORE_READ || in_transaction(store))))
		return err;
	if (!objects)
		return script(store, "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL");
	err = sql__integer(store, &application, "PRAGMA application_id", "");
	err = err ?: sql__integer(store, version, "PRAGMA user_version", "");
	if (err || (application == APPLICATION_ID && *version >= 1))
		return err;
	log_error("%s is not a lockstep store; use another --data directory", store->name);
	return -EMEDIUMTYPE;
}

static int write_version(struct store *store, int64_t version)
{
	char stamp[96];

	snprintf(stamp, sizeof(stamp), "PRAGMA application_id = %d; PRAGMA user_version = %" PRId64,
		 APPLICATION_ID, version);
	return script(store, stamp);
}

static int64_t integer(struct sql_row *row, int column)
{
	return sqlite3_column_int64(statement_of(row), column);
}

static double real(struct sql_row *row, int column)
{
	return sqlite3_column_double(statement_of(row), column);
}

static const char *text(struct sql_row *row, int column)
{
	return (const char *)sqlite3_column_text(statement_of(row), column);
}

static const void *blob(struct sql_row *row, int column, size_t *bytes)
{
	const void *data = sqlite3_column_blob(statement_of(row), column);

	*bytes = (size_t)sqlite3_column_bytes(statement_of(row), column);
	return data;
}

static void release(struct prepared *p)
{
	sqlite3_finalize(p->statement);
	free(p);
}

static void close_file(struct store *store)
{
	struct sqlite_store *s = (struct sqlite_store *)store;

	HASH_RELEASE_ALL(s->prepared, release);
	sqlite3_close(s->db);
	free(s);
}

static const struct engine engine = {
	.close = close_file,
	.run = run,
	.script = script,
	.begin = begin,
	.commit = commit,
	.roll_back = roll_back,
	.in_transaction = in_transaction,
	.trim = trim,
	.read_version = read_version,
	.write_version = write_version,
	.define = script,
	.integer = integer,
	.real = real,
	.text = text,
	.blob = blob,
};

/* least() and greatest() of two numbers. Like PostgreSQL's, they pass over a NULL. */
static void pick(sqlite3_context *call, sqlite3_value **v, bool greatest)
{
	int first = sqlite3_value_type(v[0]), second = sqlite3_value_type(v[1]);
	bool less;

	if (first == SQLITE_NULL || second == SQLITE_NULL) {
		sqlite3_result_value(call, v[first == SQLITE_NULL]);
		return;
	}
	if (first == SQLITE_INTEGER && second == SQLITE_INTEGER)
		less = sqlite3_value_int64(v[0]) < sqlite3_value_int64(v[1]);
	else
		less = sqlite3_value_double(v[0]) < sqlite3_value_double(v[1]);
	sqlite3_result_value(call, v[less == greatest]);
}

static void least(sqlite3_context *call, UNUSED int count, sqlite3_value **values)
{
	pick(call, values, false);
}

static void greatest(sqlite3_context *call, UNUSED int count, sqlite3_value **values)
{
	pick(call, values, true);
}

static int configure(struct sqlite_store *s)
{
	const int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC;
	int persist = 1;

	sqlite3_busy_timeout(s->db, BUSY_TIMEOUT_MS);
	/* Without these files, a user could not read a store in a directory that root owns. */
	sqlite3_file_control(s->db, "main", SQLITE_FCNTL_PERSIST_WAL, &persist);
	if (sqlite3_create_function(s->db, "least", 2, flags, NULL, least, NULL, NULL) ||
	    sqlite3_create_function(s->db, "greatest", 2, flags, NULL, greatest, NULL, NULL))
		return report(s->db);
	if (s->store.mode == STORE_READ)
		return 0;
	/* A message is acknowledged after its commit, so the commit must outlast a power cut. */
	return script(&s->store, "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216;"
				 /* Debian's default writes every deleted message over, twice. */
				 "PRAGMA secure_delete = FAST");
}

int sqlite__open(const char *dir, enum store_mode mode, struct store **out)
{
	int flags = mode == STORE_WRITE ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE
					: SQLITE_OPEN_READONLY;
	struct sqlite_store *s = calloc(1, sizeof(*s));
	char *path;
	int cause;

	/* SQLite would take a path that starts with "file:" for a URI. */
	if (!s || asprintf(&path, "%s%s/store.db", strncmp(dir, "file:", 5) ? "" : "./", dir) < 0) {
		free(s);
		return -ENOMEM;
	}
	s->store = (struct store){ .engine = &engine, .mode = mode, .name = path };
	*out = &s->store;
	if (sqlite3_open_v2(path, &s->db, flags | SQLITE_OPEN_NOMUTEX, NULL) == SQLITE_OK)
		return configure(s);
	cause = sqlite3_system_errno(s->db) ?: EIO;
	if (cause != ENOENT || mode == STORE_WRITE)
		log_error("cannot open the store %s: %s", path, strerror(cause));
	return -cause;
}
