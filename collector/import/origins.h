/* origins.h - the files that a job has been given, and the rank that the next one gets. */
#ifndef LOCKSTEP_IMPORT_ORIGINS_H
#define LOCKSTEP_IMPORT_ORIGINS_H

#include "collector/import/draft.h"
#include "collector/store/store.h"

/* All zeros is an empty one. */
struct origins {
	struct origin *items;
	size_t count, capacity;
	struct table ranks; /* those that are taken */
};

int origins__add(struct origins *origins, const struct origin *origin); /* 0 or -ENOMEM */
void origins__clear(struct origins *origins);

/* Adds those of the job's earlier imports. Returns 0 or -errno. */
int origins__load(struct origins *origins, struct store *store, const char *job);

const struct origin *origins__with_digest(const struct origins *origins, uint64_t digest);

/*
 * The rank of the same process at another time, as when a profiler's schedule repeats, or else the
 * claimed one if it is free. Otherwise -1, as also when only the file's name gives a new rank.
 */
int32_t origins__own_rank(const struct origins *origins, const struct origin *origin,
			  const char *path);
/* The rank in a name like "rank-3.json" or "worker3.json" if it is free, or the next free one. */
int32_t origins__spare_rank(const struct origins *origins, const char *path, int32_t lowest);

#endif
