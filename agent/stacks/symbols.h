/*
 * symbols.h - a file's functions by address, at 8 bytes each; names stay on disk. An index fits
 * every copy of its file, so each call is given the copy to read.
 */
#ifndef LOCKSTEP_SYMBOLS_H
#define LOCKSTEP_SYMBOLS_H

#include "agent/stacks/debug_file.h"
#include "agent/stacks/object.h"
#include "agent/stacks/range.h"

#define SYMBOL_MAX_NAME_BYTES 4096

struct symbols;

struct symbol_match {
	struct range same; /* addresses with the same answer, also when there is no symbol */
	struct range function;
	bool sized; /* otherwise the function's end is only where the next one starts */
	char name[SYMBOL_MAX_NAME_BYTES];
};

struct symbols *symbols__new(const struct elf_file *file, const struct origin *origin);
void symbols__free(struct symbols *symbols); /* accepts NULL */
size_t symbols__bytes(const struct symbols *symbols);

/* Returns 0, -ENOENT, or -EBADMSG if the table is damaged. */
int symbols__at(const struct symbols *symbols, const struct elf_file *file, uint64_t address,
		struct symbol_match *out);
/* Searches the tables from end to end. 0 or -ENOENT. */
int symbols__find(const struct symbols *symbols, const struct elf_file *file, const char *name,
		  struct symbol *out);
/* Uses the loader's hash table, and needs no index. 0 or -ENOENT. */
int symbols__find_export(const struct elf_file *file, const char *name, struct symbol *out);
/* The name of the symbol whose address the loader puts in a slot of the GOT. 0 or -ENOENT. */
int symbols__import_at(const struct elf_file *file, uint64_t slot, char *name, size_t bytes);

#endif
