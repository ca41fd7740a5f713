/* postgres_rows.c - reads values in PostgreSQL's binary format, as leniently as SQLite would. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "collector/store/postgres.h"

#define NUMERIC_BASE 10000
#define NUMERIC_NEGATIVE 0x4000
#define NUMERIC_HEADER_BYTES 8

struct value {
	Oid type;
	const uint8_t *data; /* NULL for SQL's NULL; a NUL follows it */
	size_t bytes;
};

static struct value value_of(struct sql_row *row, int column)
{
	const struct postgres_row *r = (struct postgres_row *)row;

	if (PQgetisnull(r->result, r->number, column))
		return (struct value){ 0 };
	return (struct value){ PQftype(r->result, column),
			       (const uint8_t *)PQgetvalue(r->result, r->number, column),
			       (size_t)PQgetlength(r->result, r->number, column) };
}

static int64_t big_endian(const uint8_t *data, size_t bytes)
{
	uint64_t value = bytes && data[0] & 0x80 ? UINT64_MAX : 0;

	for (size_t i = 0; i < bytes; i++)
		value = value << 8 | data[i];
	return (int64_t)value;
}

/* The sum of a column of integers is one. A long double holds every 64-bit integer. */
static long double numeric(struct value v)
{
	int64_t weight = big_endian(v.data + 2, 2);
	long double sum = 0;

	for (size_t at = NUMERIC_HEADER_BYTES; at + 2 <= v.bytes; at += 2, weight--)
		sum = sum * NUMERIC_BASE + (long double)big_endian(v.data + at, 2);
	sum *= powl(NUMERIC_BASE, (long double)(weight + 1));
	return big_endian(v.data + 4, 2) == NUMERIC_NEGATIVE ? -sum : sum;
}

static long double number(struct value v)
{
	union {
		int64_t bits;
		double value;
	} wide;
	union {
		int32_t bits;
		float value;
	} narrow;

	if (!v.data)
		return 0;
	switch (v.type) {
	case POSTGRES_BOOL:
	case POSTGRES_INT2:
	case POSTGRES_INT4:
	case POSTGRES_INT8:
		return (long double)big_endian(v.data, v.bytes);
	case POSTGRES_FLOAT4:
		narrow.bits = (int32_t)big_endian(v.data, v.bytes);
		return narrow.value;
	case POSTGRES_FLOAT8:
		wide.bits = big_endian(v.data, v.bytes);
		return wide.value;
	case POSTGRES_NUMERIC:
		return numeric(v);
	default:
		return strtold((const char *)v.data, NULL);
	}
}

int64_t postgres_row__integer(struct sql_row *row, int column)
{
	long double value = number(value_of(row, column));

	return isnan(value) ? 0 : (int64_t)fmaxl(INT64_MIN, fminl(value, INT64_MAX));
}

double postgres_row__real(struct sql_row *row, int column)
{
	return (double)number(value_of(row, column));
}

const char *postgres_row__text(struct sql_row *row, int column)
{
	struct postgres_row *r = (struct postgres_row *)row;
	struct value v = value_of(row, column);

	if (v.type != POSTGRES_INT8 && v.type != POSTGRES_INT4)
		return (const char *)v.data;
	snprintf(r->digits, sizeof(r->digits), "%" PRId64, big_endian(v.data, v.bytes));
	return r->digits;
}

const void *postgres_row__blob(struct sql_row *row, int column, size_t *bytes)
{
	struct value v = value_of(row, column);

	*bytes = v.bytes;
	return v.data;
}
