#include "collector/analysis/table.h"

#include <stdalign.h>
#include <stdbool.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/macros.h"

#define FIRST_INDEX_SIZE 4
#define CACHE_LINE_BYTES 64
#define PREFETCHED_BYTES 1024

struct table_entry {
	uint32_t number, key_at;
	alignas(uint64_t) char data[]; /* the value, then the key */
};

/* A search reads only the entry that it finds. */
struct table_slot {
	struct table_entry *entry;
	uint32_t hash, key_bytes;
};

static struct table_entry *entry_of(const void *value)
{
	return (struct table_entry *)((const char *)value - offsetof(struct table_entry, data));
}

/* The key's slot, or the empty one in which it belongs. */
static struct table_slot *search(const struct table *table, const void *key, size_t key_bytes,
				 uint32_t hash)
{
	for (size_t at = hash;; at++) {
		struct table_slot *slot = &table->index[at & (table->index_size - 1)];

		if (!slot->entry ||
		    (slot->hash == hash && slot->key_bytes == key_bytes &&
		     !memcmp(slot->entry->data + slot->entry->key_at, key, key_bytes)))
			return slot;
	}
}

void *table__find(const struct table *table, const void *key, size_t key_bytes)
{
	struct table_entry *entry = NULL;

	if (table->index)
		entry = search(table, key, key_bytes, (uint32_t)XXH3_64bits(key, key_bytes))->entry;
	return entry ? entry->data : NULL;
}

static bool grow(struct table *table)
{
	size_t size = table->index_size ? 2 * table->index_size : FIRST_INDEX_SIZE;
	struct table_slot *index = calloc(size, sizeof(*index));

	if (!index)
		return false;
	for (size_t i = 0; i < table->index_size; i++) {
		size_t at = table->index[i].hash & (size - 1);

		if (!table->index[i].entry)
			continue;
		while (index[at].entry)
			at = (at + 1) & (size - 1);
		index[at] = table->index[i];
	}
	free(table->index);
	table->index = index;
	table->index_size = size;
	return true;
}

static inline void *get(struct table *table, const void *key, size_t key_bytes, uint32_t hash)
{
	size_t key_at = (table->value_bytes + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
	struct table_entry *entry;
	struct table_slot *slot;

	if (key_bytes > UINT32_MAX ||
	    (2 * table->values.count >= table->index_size && !grow(table)))
		return NULL;
	slot = search(table, key, key_bytes, hash);
	if (slot->entry)
		return slot->entry->data;
	entry = arena__take(&table->entries, sizeof(*entry) + key_at + key_bytes + 1);
	if (!entry || vector__push(&table->values, entry->data))
		return NULL;
	entry->number = (uint32_t)table->values.count - 1;
	entry->key_at = (uint32_t)key_at;
	memset(entry->data, 0, key_at);
	*(char *)mempcpy(entry->data + key_at, key, key_bytes) = '\0';
	*slot = (struct table_slot){ entry, hash, (uint32_t)key_bytes };
	return entry->data;
}

void *table__get(struct table *table, const void *key, size_t key_bytes)
{
	return get(table, key, key_bytes, (uint32_t)XXH3_64bits(key, key_bytes));
}

const void *table__intern(struct table *table, const void *key, size_t key_bytes)
{
	const void *value = table__get(table, key, key_bytes);

	return value ? table__key(value) : NULL;
}

/* Inlined, or GCC drops it as a function without effect. */
static inline __attribute__((always_inline)) void prefetch_entry(const struct table *table,
								 uint32_t hash)
{
	const struct table_slot *slot;
	size_t at = hash, bytes;

	do
		slot = &table->index[at++ & (table->index_size - 1)];
	while (slot->entry && slot->hash != hash);
	if (!slot->entry)
		return;
	bytes = MIN(sizeof(*slot->entry) + table->value_bytes + slot->key_bytes, PREFETCHED_BYTES);
	for (at = 0; at < bytes; at += CACHE_LINE_BYTES)
		__builtin_prefetch((const char *)slot->entry + at);
	__builtin_prefetch((const char *)slot->entry + bytes);
}

void table__get_all(struct table *table, const struct table_key *keys, size_t count, void **values)
{
	uint32_t hashes[TABLE_KEYS_AT_ONCE];

	for (size_t i = 0; i < count; i++) {
		hashes[i] = (uint32_t)XXH3_64bits(keys[i].data, keys[i].bytes);
		if (table->index)
			__builtin_prefetch(&table->index[hashes[i] & (table->index_size - 1)]);
	}
	for (size_t i = 0; i < count && table->index; i++)
		prefetch_entry(table, hashes[i]);
	for (size_t i = 0; i < count; i++)
		values[i] = get(table, keys[i].data, keys[i].bytes, hashes[i]);
}

void table__clear(struct table *table)
{
	free(table->index);
	arena__clear(&table->entries);
	vector__free(&table->values);
	*table = (struct table){ .value_bytes = table->value_bytes };
}

void table__sort(struct table *table, int (*compare)(const void *, const void *))
{
	if (table->values.count)
		qsort(table->values.items, table->values.count, sizeof(void *), compare);
}

const void *table__key(const void *value)
{
	return (const char *)value + entry_of(value)->key_at;
}

uint32_t table__number(const void *value)
{
	return entry_of(value)->number;
}
