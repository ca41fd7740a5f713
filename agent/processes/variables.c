#include "agent/processes/variables.h"

#include <string.h>

#include "agent/stacks/object.h"
#include "agent/stacks/space.h"
#include "common/hash.h"
#include "common/macros.h"

#define MAX_VARIABLES 2048
#define VARIABLE_BYTES 48 /* the longest name that gives a rank, with its value */
#define PAGE_BYTES 4096

/* The C library defines it, unless the program is static or has a copy of its own. */
static bool may_define_environ(const struct object *object)
{
	const char *name = object__name(object);

	return !strstr(name, ".so") || !strncmp(name, "libc.", strlen("libc.")) ||
	       !strncmp(name, "libc-", strlen("libc-")) ||
	       !strncmp(name, "ld-musl", strlen("ld-musl"));
}

/* Of two definitions, the one that is not in use stays NULL. */
static uint64_t find_environ(struct address_space *space)
{
	for (size_t i = 0; i < address_space__count(space); i++) {
		const struct mapping *mapping = address_space__at(space, i);
		struct symbol symbol;
		uint64_t list;

		if (mapping->object && may_define_environ(mapping->object) &&
		    !object__find_export(mapping->object, "environ", &symbol) &&
		    !address_space__read(space, symbol.address + mapping->bias, &list,
					 sizeof(list)) &&
		    list)
			return symbol.address + mapping->bias;
	}
	return 0;
}

/*
 * Reads items up to one that is all zero, a page at a time, because the next page may be absent.
 * Returns the number before that one, or -1 if there is none within `capacity` items.
 */
static long read_to_zero(struct address_space *space, uint64_t address, void *buffer,
			 size_t item_bytes, size_t capacity)
{
	static const char zero[sizeof(uint64_t)];
	size_t bytes = 0, count = 0;

	while (count < capacity) {
		size_t piece = MIN(PAGE_BYTES - (address + bytes) % PAGE_BYTES,
				   capacity * item_bytes - bytes);

		if (address_space__read(space, address + bytes, (char *)buffer + bytes, piece))
			return -1;
		for (bytes += piece; count < bytes / item_bytes; count++) {
			if (!memcmp((char *)buffer + count * item_bytes, zero, item_bytes))
				return (long)count;
		}
	}
	return -1;
}

bool variables__read_ranks(struct variables *variables, struct address_space *space, char *buffer,
			   size_t capacity, struct string_block *out)
{
	uint64_t pointers[MAX_VARIABLES], list, hash;
	long count;

	if (!variables->address && variables->searched != address_space__count(space)) {
		variables->searched = address_space__count(space);
		variables->address = find_environ(space);
	}
	if (!variables->address ||
	    address_space__read(space, variables->address, &list, sizeof(list)))
		return false;
	count = read_to_zero(space, list, pointers, sizeof(*pointers), MAX_VARIABLES);
	if (count < 0)
		return false;
	hash = XXH3_64bits(pointers, (size_t)count * sizeof(*pointers));
	if (hash == variables->hash)
		return false;
	variables->hash = hash;

	*out = (struct string_block){ buffer, 0 };
	for (long i = 0; i < count && out->bytes + VARIABLE_BYTES <= capacity; i++) {
		char *text = buffer + out->bytes;
		long length = read_to_zero(space, pointers[i], text, 1, VARIABLE_BYTES);

		if (length > 0 && identity__gives_rank(text))
			out->bytes += (size_t)length + 1;
	}
	return true;
}
