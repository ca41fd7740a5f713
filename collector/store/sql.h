/*
 * sql.h - statements on a store, for the modules that own its tables. `types` has a letter for
 * each argument, which become ?1, ?2, ... (or each bare ? in turn):
 *   t  const char *; NULL is SQL's NULL
 *   i  int64_t
 *   u  uint64_t, stored as at most INT64_MAX
 *   d  double
 *   b  const void *, then its size_t size
 *   j  const json_t *, as text; NULL is SQL's NULL
 * Statements are prepared once for each handle, so put values in arguments, never in the text.
 *
 * Every statement must run on both SQLite and PostgreSQL:
 *   - Columns are INTEGER (64 bits), REAL, TEXT (ordered by its bytes) or BLOB. An INTEGER PRIMARY
 *     KEY numbers itself when an INSERT leaves it out, perhaps with gaps; get it with RETURNING.
 *   - A flag is an INTEGER: write `open = 1`, never `open` or `NOT open`. To store or add up a
 *     condition, write CASE WHEN ... THEN 1 ELSE 0 END. A query may return a bare condition.
 *   - There is no INSERT OR: write ON CONFLICT DO NOTHING, or ON CONFLICT (columns) DO UPDATE, in
 *     which the stored value is `table.column`.
 *   - Write least() and greatest() for two values, and sum() for total(). Integers must not
 * overflow.
 *   - A subquery in FROM has an alias. Each selected column is grouped or aggregated. WHERE and
 *     HAVING do not use the aliases of selected columns. There is no rowid, and no JSON function.
 *   - An order needs ORDER BY, with NULLS FIRST or LAST if it matters. Do not name a column with
 *     a word that PostgreSQL reserves, such as end, where, user, window, offset or limit.
 *   - After a failed statement the transaction can only be rolled back.
 * A visitor may run other statements. PostgreSQL gathers a whole result in memory, so select the
 * ids of large rows first.
 */
#ifndef LOCKSTEP_SQL_H
#define LOCKSTEP_SQL_H

#include <jansson.h>

#include "collector/store/store.h"

struct sql_row;

/* Non-zero ends the query and becomes its result. The row lives for the call. */
typedef int (*sql_visitor)(struct sql_row *row, void *context);

int sql__execute(struct store *store, const char *sql, const char *types, ...);
int sql__each(struct store *store, sql_visitor visit, void *context, const char *sql,
	      const char *types, ...);
/* Sets *out to the first column of the last row, 0 for NULL. With no row it is left alone. */
int sql__integer(struct store *store, int64_t *out, const char *sql, const char *types, ...);
int sql__script(struct store *store, const char *statements);

/* SQL's NULL reads as NULL or 0. Columns count from 0. */
int64_t sql__signed(struct sql_row *row, int column);
uint64_t sql__unsigned(struct sql_row *row, int column);
double sql__real(struct sql_row *row, int column);
const char *sql__text(struct sql_row *row, int column);
const void *sql__blob(struct sql_row *row, int column, size_t *bytes);
char *sql__copy_text(struct sql_row *row,
		     int column);                   /* the caller frees it; NULL without memory */
json_t *sql__json(struct sql_row *row, int column); /* the caller releases it; may be NULL */

#endif
