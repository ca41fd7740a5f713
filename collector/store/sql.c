#include "collector/store/sql.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "collector/store/engine.h"
#include "common/macros.h"

static struct sql_argument text_argument(const char *text)
{
	return (struct sql_argument){ SQL_TEXT, .data = text, .bytes = text ? strlen(text) : 0 };
}

/* The caller frees *dumped. */
static int take_argument(struct sql_argument *out, char type, va_list *args, char **dumped)
{
	const json_t *json;
	uint64_t value;

	switch (type) {
	case 't':
		*out = text_argument(va_arg(*args, const char *));
		return 0;
	case 'i':
		*out = (struct sql_argument){ SQL_INTEGER, .integer = va_arg(*args, int64_t) };
		return 0;
	case 'u':
		value = va_arg(*args, uint64_t);
		*out = (struct sql_argument){ SQL_INTEGER,
					      .integer = (int64_t)MIN(value, INT64_MAX) };
		return 0;
	case 'd':
		*out = (struct sql_argument){ SQL_REAL, .real = va_arg(*args, double) };
		return 0;
	case 'j':
		json = va_arg(*args, const json_t *);
		*dumped = json ? json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY) : NULL;
		*out = text_argument(*dumped);
		return json && !*dumped ? -ENOMEM : 0;
	case 'b':
		*out = (struct sql_argument){ SQL_BLOB, .data = va_arg(*args, const void *) };
		out->bytes = va_arg(*args, size_t);
		return 0;
	default:
		return -EINVAL;
	}
}

static int run(struct store *store, sql_visitor visit, void *context, const char *sql,
	       const char *types, va_list *args)
{
	struct sql_call call = { .sql = sql, .visit = visit, .context = context };
	char *dumped[SQL_MAX_ARGUMENTS] = { 0 };
	int err = strlen(types) > SQL_MAX_ARGUMENTS ? -E2BIG : 0;

	for (; !err && types[call.count]; call.count++)
		err = take_argument(&call.arguments[call.count], types[call.count], args,
				    &dumped[call.count]);
	err = err ?: store->engine->run(store, &call);
	for (int i = 0; i < call.count; i++)
		free(dumped[i]);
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

static int take_integer(struct sql_row *row, void *out)
{
	*(int64_t *)out = sql__signed(row, 0);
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
	return store->engine->script(store, statements);
}

int64_t sql__signed(struct sql_row *row, int column)
{
	return row->engine->integer(row, column);
}

uint64_t sql__unsigned(struct sql_row *row, int column)
{
	return (uint64_t)sql__signed(row, column);
}

double sql__real(struct sql_row *row, int column)
{
	return row->engine->real(row, column);
}

const char *sql__text(struct sql_row *row, int column)
{
	return row->engine->text(row, column);
}

const void *sql__blob(struct sql_row *row, int column, size_t *bytes)
{
	return row->engine->blob(row, column, bytes);
}

char *sql__copy_text(struct sql_row *row, int column)
{
	const char *text = sql__text(row, column);

	return text ? strdup(text) : NULL;
}

json_t *sql__json(struct sql_row *row, int column)
{
	const char *text = sql__text(row, column);

	return text ? json_loads(text, 0, NULL) : NULL;
}
