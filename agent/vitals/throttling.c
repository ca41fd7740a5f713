#include "agent/vitals/throttling.h"

#include <string.h>

static struct cpu_quota growth(const struct throttling *throttling, const struct cpu_quota *now)
{
	const struct cpu_quota *before = now;
	struct cpu_quota grown = *now;

	for (int i = 0; i < VITALS_MAX_QUOTAS && throttling->previous[i].cgroup_id; i++)
		if (throttling->previous[i].cgroup_id == now->cgroup_id)
			before = &throttling->previous[i];
	grown.periods -= before->periods;
	grown.throttled_periods -= before->throttled_periods;
	grown.throttled_ns -= before->throttled_ns;
	return grown;
}

void throttling__update(struct throttling *throttling,
			const struct cpu_quota quotas[static VITALS_MAX_QUOTAS])
{
	struct cpu_quota worst = { 0 };

	for (int i = 0; i < VITALS_MAX_QUOTAS && quotas[i].cgroup_id; i++) {
		struct cpu_quota grown = growth(throttling, &quotas[i]);

		if (grown.period_ns &&
		    (!worst.cgroup_id || grown.throttled_ns > worst.throttled_ns))
			worst = grown;
	}
	throttling->worst = worst;
	memcpy(throttling->previous, quotas, sizeof(throttling->previous));
}
