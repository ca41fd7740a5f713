#include "collector/store/sql.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "common/log.h"

static int report(sqlite3 *db)
{
	const char *remedy = "";

	switch (sqlite3_errcode(db)) {
	case SQLITE_FULL:
		remedy = "; free some space there";
		break;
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

static int bind_json(sqlite3_stmt *statement, int index, const json_t *json)
{
	char *text = json ? json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY) : NULL;

	if (!text)
		return json ? SQLITE_NOMEM : sqlite3_bind_null(statement, index);
	return sqlite3_bind_text(statement, index, text, -1, free);
}

static int bind_one(sqlite3_stmt *statement, int index, char type, va_list *args)
{
	const void *data;
	uint64_t value;

	switch (type) {
	case 't':
		return sqlite3_bind_text(statement, index, va_arg(*args, const char *), -1,
					 SQLITE_STATIC);
	case 'i':
		return sqlite3_bind_int64(statement, index, va_arg(*args, int64_t));
	case 'u':
		value = va_arg(*args, uint64_t);
		return sqlite3_bind_int64(statement, index, (int64_t)MIN(value, INT64_MAX));
	case 'j':
		return bind_json(statement, index, va_arg(*args, const json_t *));
	case 'b':
		data = va_arg(*args, const void *);
		return sqlite3_bind_blob64(statement, index, data, va_arg(*args, size_t),
					   SQLITE_STATIC);
	default:
		return SQLITE_MISUSE;
	}
}

static int run(struct store *store, sql_visitor visit, void *context, const char *sql,
	       const char *types, va_list *args)
{
	sqlite3 *db = store__database(store);
	sqlite3_stmt *statement;
	int result = sqlite3_prepare_v2(db, sql, -1, &statement, NULL);
	int err = 0;

	for (int i = 0; types[i] && result == SQLITE_OK; i++)
		result = bind_one(statement, i + 1, types[i], args);
	if (result == SQLITE_OK)
		while (!err && (result = sqlite3_step(statement)) == SQLITE_ROW)
			err = visit ? visit(statement, context) : 0;
	if (!err && result != SQLITE_DONE)
		err = report(db);
	sqlite3_finalize(statement);
	return err;
}

int sql__execute(struct store *store, const char *sql, const char *types, ...)
{
	va_list args;
	int err;

	va_start(args, types);
	err = run(store, NULL, NULL, sql, types, &args);
	va_end(args);
	return err;
}

int sql__each(struct store *store, sql_visitor visit, void *context, const char *sql,
	      const char *types, ...)
{
	va_list args;
	int err;

	va_start(args, types);
	err = run(store, visit, context, sql, types, &args);
	va_end(args);
	return err;
}

static int take_integer(sqlite3_stmt *row, void *out)
{
	*(int64_t *)out = sqlite3_column_int64(row, 0);
	return 0;
}

int sql__integer(struct store *store, int64_t *out, const char *sql, const char *types, ...)
{
	va_list args;
	int err;

	va_start(args, types);
	err = run(store, take_integer, out, sql, types, &args);
	va_end(args);
	return err;
}

int sql__script(struct store *store, const char *statements)
{
	sqlite3 *db = store__database(store);

	return sqlite3_exec(db, statements, NULL, NULL, NULL) == SQLITE_OK ? 0 : report(db);
}

char *sql__copy_text(sqlite3_stmt *row, int column)
{
	const char *text = (const char *)sqlite3_column_text(row, column);

	return text ? strdup(text) : NULL;
}

json_t *sql__json(sqlite3_stmt *row, int column)
{
	const char *text = (const char *)sqlite3_column_text(row, column);

	return text ? json_loads(text, 0, NULL) : NULL;
}

uint64_t sql__unsigned(sqlite3_stmt *row, int column)
{
	return (uint64_t)sqlite3_column_int64(row, column);
}
