/* schema.h - brings a database to this release's version of the store. */
#ifndef LOCKSTEP_SCHEMA_H
#define LOCKSTEP_SCHEMA_H

#include "collector/store/store.h"

/*
 * A writer creates or upgrades the store, in one transaction. A reader changes nothing. Returns 0,
 * -ENOENT (not logged) if a reader finds no store, or another -errno that it has logged.
 */
int schema__prepare(struct store *store);

#endif
