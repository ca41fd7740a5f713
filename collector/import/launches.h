/*
 * launches.h - joins a file's device work to the calls that launched it, and gives those their
 * stacks from the ranges around them. Memory follows the launches, not the file.
 */
#ifndef LOCKSTEP_IMPORT_LAUNCHES_H
#define LOCKSTEP_IMPORT_LAUNCHES_H

#include "collector/analysis/calls.h"
#include "collector/import/draft.h"

struct launches;

struct launch {
	uint64_t correlation;
	int64_t middle_ns; /* safely inside its callers, even when times are rounded */
	const struct call *call;
	uint32_t pid, tid;
	uint32_t range; /* the "nccl:" range around it, from 1 */
};

/* Returns 0 or -errno. The caller owns *out, set only on success. */
int launches__load(const struct draft *draft, struct launches **out);
void launches__free(struct launches *launches); /* accepts NULL */

/* NULL unless the file has both the call and device work for it. */
const struct launch *launches__find(const struct launches *launches, uint64_t correlation);
/* A driver's call within the runtime's has the same correlation. This is true of only one. */
bool launch__is(const struct launch *launch, const struct kineto_record *record);
/* The name and detail of the launch's "nccl:" range. False without one. */
bool launches__range(const struct launches *launches, const struct launch *launch,
		     const char **name, const char **detail);
/* The stack in an operator's own "Call stack", ending in the operator; or NULL. */
const struct call *launches__own_stack(struct launches *launches,
				       const struct kineto_record *record, const char *name,
				       const char *detail);

#endif
