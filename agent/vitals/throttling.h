/* throttling.h - turns readings of a process's CPU quotas into what one window lost to them. */
#ifndef LOCKSTEP_VITALS_THROTTLING_H
#define LOCKSTEP_VITALS_THROTTLING_H

#include "bpf/vitals_records.h"

/* All zeros is the state before the first reading. */
struct throttling {
	struct cpu_quota previous[VITALS_MAX_QUOTAS];
	/* The growth of the quota that throttled most since the reading before; or cgroup_id 0. */
	struct cpu_quota worst;
};

/* A quota's first reading counts as no growth: its counters may be older than the process. */
void throttling__update(struct throttling *throttling,
			const struct cpu_quota quotas[static VITALS_MAX_QUOTAS]);

#endif
