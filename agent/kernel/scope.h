/* scope.h - the processes that the agent may look at: the union of what the flags name. */
#ifndef LOCKSTEP_SCOPE_H
#define LOCKSTEP_SCOPE_H

#include <stdbool.h>
#include <stdint.h>

#include "common/vector.h"

#define SCOPE_MAX_ROOTS 1024 /* of each kind */

struct scope_cgroup {
	const char *path;
	uint64_t id; /* when it was added */
};

/* All zeros is the empty scope. */
struct scope {
	bool all;
	VECTOR(struct scope_cgroup) cgroups;
	VECTOR(uint32_t) pids;
};

/*
 * Both return 0, or log the cause and the remedy and return -errno; -EINVAL is wrong usage. `path`
 * is a folder of the cgroup v2 hierarchy, and must outlive the scope. `text` is the id of a live
 * process.
 */
int scope__add_cgroup(struct scope *scope, const char *path);
int scope__add_pid(struct scope *scope, const char *text);
/* The id of the cgroup that is at the path now, or 0. */
uint64_t scope__cgroup_id(const char *path);
bool scope__is_empty(const struct scope *scope);
void scope__release(struct scope *scope);

#endif
