/* staging.h - scratch files that vanish with the process, and messages that wait in one. */
#ifndef LOCKSTEP_IMPORT_STAGING_H
#define LOCKSTEP_IMPORT_STAGING_H

#include <stdio.h>

#include "collector/store/store.h"

/* A file in `dir` that has no name. NULL, with errno set, if it cannot be made. */
FILE *staging__open(const char *dir);

/* A chunk_sink whose context is such a file. */
int staging__add(void *file, const Wire__Batch *batch, const void *data, size_t bytes);
/* Stores all its messages as the job's import, in one transaction. Returns 0 or -errno. */
int staging__commit(FILE *file, struct store *store, const char *job);

#endif
