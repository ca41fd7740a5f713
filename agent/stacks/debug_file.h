/* debug_file.h - finds the symbols that were stripped from a file. */
#ifndef LOCKSTEP_DEBUG_FILE_H
#define LOCKSTEP_DEBUG_FILE_H

#include "agent/stacks/elf_file.h"
#include "agent/stacks/root.h"

/* Where a file is, as its process sees it. */
struct origin {
	struct root *root; /* may be NULL */
	const char *path;
};

/*
 * Looks by build id and by .gnu_debuglink in the process's root, then by build id in ours, then
 * unpacks MiniDebugInfo. Returns a file with a symbol table, or NULL. The caller owns it.
 * *memory_bytes is what it takes up in memory.
 */
struct elf_file *debug_file__find(const struct elf_file *file, const struct origin *origin,
				  size_t *memory_bytes);

#endif
