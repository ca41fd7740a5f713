/*
 * migrations.h - the store's tables, as the steps that lead from an empty database to the current
 * version. A step that has been released never changes: add one, and raise STORE_VERSION.
 */
#ifndef LOCKSTEP_MIGRATIONS_H
#define LOCKSTEP_MIGRATIONS_H

#include "collector/store/store.h"

/*
 * A reader cannot upgrade a store, so it gets a temporary stand-in for what an old one lacks. For
 * a change that begins with CREATE TABLE, that is the same table, empty. Others name their own.
 */
struct change {
	const char *sql; /* by the rules in sql.h; NULL ends a step */
	const char *stand_in;
};

/* migrations[N] turns version N into N + 1. */
extern const struct change *const migrations[STORE_VERSION];

#endif
