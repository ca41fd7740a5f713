/* postgres.h - the parts of the PostgreSQL engine. Only for collector/store. */
#ifndef LOCKSTEP_STORE_POSTGRES_H
#define LOCKSTEP_STORE_POSTGRES_H

#include <postgresql/libpq-fe.h>

#include "collector/store/engine.h"

/* The type numbers of the protocol. */
enum postgres_type {
	POSTGRES_BOOL = 16,
	POSTGRES_BYTEA = 17,
	POSTGRES_INT8 = 20,
	POSTGRES_INT2 = 21,
	POSTGRES_INT4 = 23,
	POSTGRES_TEXT = 25,
	POSTGRES_FLOAT4 = 700,
	POSTGRES_FLOAT8 = 701,
	POSTGRES_NUMERIC = 1700,
};

/* A row of a result in the binary format. */
struct postgres_row {
	struct sql_row row;
	const PGresult *result;
	int number;
	char digits[32]; /* of the latest number that was read as text */
};

int64_t postgres_row__integer(struct sql_row *row, int column);
double postgres_row__real(struct sql_row *row, int column);
const char *postgres_row__text(struct sql_row *row, int column);
const void *postgres_row__blob(struct sql_row *row, int column, size_t *bytes);

/* These turn the SQL of sql.h into PostgreSQL's. The caller frees the result; NULL without memory.
 */
char *postgres__statement(const char *sql);
char *postgres__definition(const char *sql);

/* Returns 0 and a name without secrets, which the caller frees; or -errno, logged. */
int postgres__name(const char *url, char **out);
/* Returns NULL after logging the cause. */
PGconn *postgres__connect(const char *url, const char *name, enum store_mode mode);
/* Logs why a statement failed, and returns -EAGAIN if it only has to be tried again, or -EIO. */
int postgres__report(const char *name, const PGconn *connection, const PGresult *result);

#endif
