/*
 * table.h - numbers distinct keys from 0 in the order they come, and keeps a value with each.
 * Keys are compared as bytes, so a struct used as one must have no padding. Keys and values never
 * move. A table that is zero but for `value_bytes` is empty. One thread per table.
 */
#ifndef LOCKSTEP_TABLE_H
#define LOCKSTEP_TABLE_H

#include <stddef.h>
#include <stdint.h>

#include "common/arena.h"
#include "common/vector.h"

#define TABLE_KEYS_AT_ONCE 32

struct table_slot;

struct table {
	size_t value_bytes;
	struct table_slot *index; /* open addressing, at most half full */
	size_t index_size;        /* a power of two */
	struct arena entries;
	VECTOR(void *) values; /* by number; the owner may sort them once it no longer adds */
};

struct table_key {
	const void *data;
	size_t bytes;
};

#define TABLE(value_type) ((struct table){ .value_bytes = sizeof(value_type) })

/* The key's value, which is all zeros at first. NULL when out of memory. */
void *table__get(struct table *table, const void *key, size_t key_bytes);
/* The table's own copy of the key, so that equal keys have equal pointers. NULL likewise. */
const void *table__intern(struct table *table, const void *key, size_t key_bytes);
/* The same for up to TABLE_KEYS_AT_ONCE keys, which then wait for memory side by side. */
void table__get_all(struct table *table, const struct table_key *keys, size_t count, void **values);
void *table__find(const struct table *table, const void *key, size_t key_bytes); /* or NULL */
void table__clear(struct table *table);
/* `compare` gets pointers to value pointers. Changes the order of `values`, not the numbers. */
void table__sort(struct table *table, int (*compare)(const void *, const void *));

/* Of a value that a table returned. The key follows the value, aligned, and ends in a NUL. */
const void *table__key(const void *value);
uint32_t table__number(const void *value);

/* Visits the values in order. `continue` works in the body; `break` does not. */
#define table__each(type, item, table)                                                             \
	for (size_t item##_at = 0; item##_at < (table)->values.count; item##_at++)                 \
		for (__typeof__(type) *(item) = (table)->values.items[item##_at]; (item);          \
		     (item) = NULL)

#endif
