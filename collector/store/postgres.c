/*
 * postgres.c - the store in a PostgreSQL database that several collectors share. A connection that
 * was lost is made again by the next statement outside a transaction.
 */
#include "collector/store/postgres.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistr.h>

#include "collector/analysis/table.h"
#include "common/log.h"
#include "common/utf8.h"

#define STATEMENTS_KEPT 256
#define BINARY 1
/* Writers take turns as they do on SQLite. Stores in different schemas do not share the lock. */
#define TAKE_TURN "SELECT pg_advisory_xact_lock(1280004948, hashtext(current_schema()))"

struct prepared {
	char name[16]; /* "" until the server has it */
};

struct postgres_store {
	struct store store;
	char *url;
	PGconn *connection;
	struct table prepared; /* by the statement's text */
	bool in_transaction;   /* by our account, so a lost connection does not end it */
};

/* A call's arguments as libpq wants them. */
struct parameters {
	Oid types[SQL_MAX_ARGUMENTS];
	const char *values[SQL_MAX_ARGUMENTS];
	int lengths[SQL_MAX_ARGUMENTS], formats[SQL_MAX_ARGUMENTS];
	uint64_t numbers[SQL_MAX_ARGUMENTS];
	char *mended[SQL_MAX_ARGUMENTS];
};

static bool is_connected(const struct postgres_store *s)
{
	return PQstatus(s->connection) == CONNECTION_OK;
}

static int reach(struct postgres_store *s)
{
	if (is_connected(s))
		return 0;
	if (s->in_transaction)
		return -EIO;
	PQfinish(s->connection);
	table__clear(&s->prepared);
	s->connection = postgres__connect(s->url, s->store.name, s->store.mode);
	return s->connection ? 0 : -EIO;
}

static bool has_succeeded(const PGresult *result)
{
	return PQresultStatus(result) == PGRES_COMMAND_OK ||
	       PQresultStatus(result) == PGRES_TUPLES_OK;
}

/* Frees the result. */
static int conclude(struct postgres_store *s, PGresult *result)
{
	int err =
		has_succeeded(result) ? 0 : postgres__report(s->store.name, s->connection, result);

	PQclear(result);
	return err;
}

static int set_parameter(struct parameters *p, int i, const struct sql_argument *a)
{
	static const Oid types[] = { [SQL_INTEGER] = POSTGRES_INT8,
				     [SQL_REAL] = POSTGRES_FLOAT8,
				     [SQL_TEXT] = POSTGRES_TEXT,
				     [SQL_BLOB] = POSTGRES_BYTEA };
	bool is_number = a->type == SQL_INTEGER || a->type == SQL_REAL;

	p->types[i] = types[a->type];
	p->formats[i] = BINARY;
	p->numbers[i] = htobe64((uint64_t)a->integer); /* or the bits of the double */
	p->values[i] = is_number ? (const void *)&p->numbers[i] : a->data;
	p->lengths[i] = (int)(is_number ? sizeof(p->numbers[i]) : a->bytes);
	if (a->type != SQL_TEXT || !a->data || !u8_check(a->data, a->bytes))
		return 0;
	/* The server refuses such text, and a user can put it in a query. */
	p->values[i] = p->mended[i] = strdup(a->data);
	if (!p->mended[i])
		return -ENOMEM;
	utf8__make_valid(p->mended[i], a->bytes);
	return 0;
}

/* Sets *name to that of the prepared statement. */
static int prepare(struct postgres_store *s, const struct sql_call *call, const Oid *types,
		   const char **name)
{
	size_t length = strlen(call->sql);
	struct prepared *p = s->prepared.values.count < STATEMENTS_KEPT
				     ? table__get(&s->prepared, call->sql, length)
				     : table__find(&s->prepared, call->sql, length);
	char *sql;
	int err;

	*name = p ? p->name : "";
	if (**name)
		return 0;
	sql = postgres__statement(call->sql);
	if (!sql)
		return -ENOMEM;
	if (p)
		snprintf(p->name, sizeof(p->name), "s%u", table__number(p));
	err = conclude(s, PQprepare(s->connection, *name, sql, call->count, types));
	if (err && p)
		*p->name = '\0';
	free(sql);
	return err;
}

static int visit_rows(struct postgres_store *s, const struct sql_call *call, PGresult *result)
{
	struct postgres_row row = { .row.engine = s->store.engine, .result = result };
	int err = 0;

	if (!has_succeeded(result))
		return conclude(s, result);
	for (; call->visit && !err && row.number < PQntuples(result); row.number++)
		err = call->visit(&row.row, call->context);
	PQclear(result);
	return err;
}

static int run(struct store *store, const struct sql_call *call)
{
	struct postgres_store *s = (struct postgres_store *)store;
	struct parameters p = { 0 };
	const char *name = "";
	int err = reach(s);

	for (int i = 0; i < call->count && !err; i++)
		err = set_parameter(&p, i, &call->arguments[i]);
	err = err ?: prepare(s, call, p.types, &name);
	if (!err)
		err = visit_rows(s, call,
				 PQexecPrepared(s->connection, name, call->count, p.values,
						p.lengths, p.formats, BINARY));
	for (int i = 0; i < call->count; i++)
		free(p.mended[i]);
	return err;
}

static int script(struct store *store, const char *statements)
{
	struct postgres_store *s = (struct postgres_store *)store;

	return reach(s) ?: conclude(s, PQexec(s->connection, statements));
}

static int define(struct store *store, const char *statements)
{
	char *sql = postgres__definition(statements);
	int err = sql ? script(store, sql) : -ENOMEM;

	free(sql);
	return err;
}

static void roll_back(struct store *store)
{
	struct postgres_store *s = (struct postgres_store *)store;

	if (is_connected(s) && PQtransactionStatus(s->connection) != PQTRANS_IDLE)
		PQclear(PQexec(s->connection, "ROLLBACK"));
	s->in_transaction = false;
}

static int begin(struct store *store, bool takes_turn)
{
	struct postgres_store *s = (struct postgres_store *)store;
	const char *sql = takes_turn ? "BEGIN; " TAKE_TURN : "BEGIN";
	int err;

	if (store->mode == STORE_READ)
		sql = "BEGIN ISOLATION LEVEL REPEATABLE READ";
	/* Notices a server that went away while we were idle: first its farewell, then the end. */
	if (is_connected(s) && PQconsumeInput(s->connection))
		PQconsumeInput(s->connection);
	err = script(store, sql);
	s->in_transaction = true;
	if (err)
		roll_back(store);
	return err;
}

static int commit(struct store *store)
{
	struct postgres_store *s = (struct postgres_store *)store;
	/* After a failed statement, COMMIT would roll back and report success. */
	int err = PQtransactionStatus(s->connection) == PQTRANS_INTRANS ? script(store, "COMMIT")
									: -EIO;

	s->in_transaction &= err != 0;
	return err;
}

static bool in_transaction(struct store *store)
{
	return ((struct postgres_store *)store)->in_transaction;
}

static int read_version(struct store *store, int64_t *version)
{
	int64_t exists = 0;
	int err = sql__integer(store, &exists,
			       "SELECT count(*) FROM pg_tables WHERE tablename = 'lockstep_version'"
			       " AND schemaname = current_schema()",
			       "");

	*version = 0;
	if (err || !exists)
		return err;
	return sql__integer(store, version, "SELECT version FROM lockstep_version", "");
}

static int write_version(struct store *store, int64_t version)
{
	int err = script(store, "CREATE TABLE IF NOT EXISTS lockstep_version (version BIGINT);"
				"DELETE FROM lockstep_version");

	return err ?: sql__execute(store, "INSERT INTO lockstep_version VALUES (?)", "i", version);
}

static void disconnect(struct store *store)
{
	struct postgres_store *s = (struct postgres_store *)store;

	PQfinish(s->connection);
	table__clear(&s->prepared);
	free(s->url);
	free(s);
}

static const struct engine engine = {
	.close = disconnect,
	.run = run,
	.script = script,
	.begin = begin,
	.commit = commit,
	.roll_back = roll_back,
	.in_transaction = in_transaction,
	.read_version = read_version,
	.write_version = write_version,
	.define = define,
	.is_shared = true,
	.integer = postgres_row__integer,
	.real = postgres_row__real,
	.text = postgres_row__text,
	.blob = postgres_row__blob,
};

int postgres__open(const char *url, enum store_mode mode, struct store **out)
{
	struct postgres_store *s = calloc(1, sizeof(*s));

	if (!s)
		return -ENOMEM;
	s->store = (struct store){ .engine = &engine, .mode = mode };
	s->prepared = TABLE(struct prepared);
	s->url = strdup(url);
	*out = &s->store;
	if (!s->url)
		return -ENOMEM;
	return postgres__name(url, &s->store.name) ?: reach(s);
}
