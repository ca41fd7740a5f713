#include "collector/analysis/table.h"

#include <stdalign.h>
#include <string.h>

#include "common/hash.h"

struct table_entry {
	UT_hash_handle hh;
	uint32_t number;
	alignas(uint64_t) char data[]; /* the value, then the key */
};

static struct table_entry *entry_of(const void *value)
{
	return (struct table_entry *)((const char *)value - offsetof(struct table_entry, data));
}

void *table__find(const struct table *table, const void *key, size_t key_bytes)
{
	struct table_entry *entry;

	HASH_FIND(hh, table->index, key, key_bytes, entry);
	return entry ? entry->data : NULL;
}

void *table__get(struct table *table, const void *key, size_t key_bytes)
{
	size_t key_at = (table->value_bytes + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
	void *value = table__find(table, key, key_bytes);
	struct table_entry *entry;

	if (value)
		return value;
	entry = calloc(1, sizeof(*entry) + key_at + key_bytes + 1);
	if (!entry || vector__push(&table->values, entry->data)) {
		free(entry);
		return NULL;
	}
	entry->number = (uint32_t)table->values.count - 1;
	memcpy(entry->data + key_at, key, key_bytes);
	HASH_ADD_KEYPTR(hh, table->index, entry->data + key_at, key_bytes, entry);
	if (entry->hh.tbl)
		return entry->data;
	table->values.count--;
	free(entry);
	return NULL;
}

void table__clear(struct table *table)
{
	HASH_CLEAR(hh, table->index);
	vector__each(value, &table->values)
		free(entry_of(*value));
	vector__free(&table->values);
}

void table__sort(struct table *table, int (*compare)(const void *, const void *))
{
	if (table->values.count)
		qsort(table->values.items, table->values.count, sizeof(void *), compare);
}

const void *table__key(const void *value)
{
	return entry_of(value)->hh.key;
}

uint32_t table__number(const void *value)
{
	return entry_of(value)->number;
}
