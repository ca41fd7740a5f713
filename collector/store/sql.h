/*
 * sql.h - statements on a store, for the modules that own its tables. `types` has a letter for
 * each argument, which become ?1, ?2, ...:
 *   t  const char *; NULL is SQL's NULL
 *   i  int64_t
 *   u  uint64_t, stored as at most INT64_MAX
 *   b  const void *, then its size_t size
 *   j  const json_t *, as text; NULL is SQL's NULL
 */
#ifndef LOCKSTEP_SQL_H
#define LOCKSTEP_SQL_H

#include <jansson.h>
#include <sqlite3.h>

#include "collector/store/store.h"

/* Non-zero ends the query and becomes its result. */
typedef int (*sql_visitor)(sqlite3_stmt *row, void *context);

int sql__execute(struct store *store, const char *sql, const char *types, ...);
int sql__each(struct store *store, sql_visitor visit, void *context, const char *sql,
	      const char *types, ...);
/* Sets *out to the first column of the last row. With no row it is left alone. */
int sql__integer(struct store *store, int64_t *out, const char *sql, const char *types, ...);
int sql__script(struct store *store, const char *statements);

/* The caller frees the copy. NULL for lack of memory. */
char *sql__copy_text(sqlite3_stmt *row, int column);
json_t *sql__json(sqlite3_stmt *row, int column); /* the caller releases it; may be NULL */
uint64_t sql__unsigned(sqlite3_stmt *row, int column);

/* The store's connection. */
sqlite3 *store__database(struct store *store);

#endif
