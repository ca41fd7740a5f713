/* schema.h - the store's tables, and the check that a file is a store of this version. */
#ifndef LOCKSTEP_SCHEMA_H
#define LOCKSTEP_SCHEMA_H

#include "collector/store/store.h"

/* Returns 0, -ENOENT (not logged) for an empty database, or another -errno that it has logged. */
int schema__check(struct store *store, const char *path);
int schema__create(struct store *store);

#endif
