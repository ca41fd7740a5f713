/* owner.h - a pod's job and rank, from what its controller wrote in its metadata. No I/O. */
#ifndef LOCKSTEP_OWNER_H
#define LOCKSTEP_OWNER_H

#include <jansson.h>
#include <stdint.h>

#include "agent/processes/identity.h"

struct owner {
	char job[IDENTITY_JOB_BYTES];
	int32_t rank;        /* of the pod as a whole; -1 without one */
	uint32_t world_size; /* 0 if unknown */
};

/* `metadata` may hold anything. docs/reference/jobs.md has the rules. */
struct owner owner__find(const json_t *metadata);

/* A label or an annotation, as `group` says, or NULL. */
const char *owner__tag(const json_t *metadata, const char *group, const char *key);

#endif
