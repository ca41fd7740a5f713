/* files.h - finds the files of an import. */
#ifndef LOCKSTEP_IMPORT_FILES_H
#define LOCKSTEP_IMPORT_FILES_H

#include <stdbool.h>
#include <stdint.h>

#include "common/vector.h"

struct import_file {
	char *path; /* "-" is standard input */
	bool found; /* in a folder, so it may turn out to be no trace */
};

struct import_files {
	struct import_file *items;
	size_t count, capacity;
	uint64_t bytes;
};

/*
 * Adds a file, or those under a folder that are not hidden and whose names hold ".json" or
 * ".trace" or end in ".gz", in natural order. Returns 0, or -errno after logging the cause.
 */
int import_files__add(struct import_files *files, const char *path);
void import_files__clear(struct import_files *files);

#endif
