/*
 * shedder.h - keeps the agent under its memory limit: it gives up caches first, and then stacks.
 * Only the agent's own memory counts, since a job that fills a shared cgroup gains nothing from a
 * poorer profile. Main thread only.
 */
#ifndef LOCKSTEP_MEMORY_SHEDDER_H
#define LOCKSTEP_MEMORY_SHEDDER_H

#include "agent/control/control.h"

struct shedder;

/* The lower of limit_bytes (0: none) and the cgroup's limit holds. Returns 0 or -ENOMEM. */
int shedder__new(const struct pipeline_parts *parts, struct control *control, uint64_t limit_bytes,
		 struct shedder **out);
void shedder__free(struct shedder *shedder); /* accepts NULL */

#endif
