/*
 * docket.h - brings a job's stored findings up to date with one look at it: opens, updates and
 * closes them, and makes their alerts and captures. All that it remembers is in the store.
 */
#ifndef LOCKSTEP_MONITOR_DOCKET_H
#define LOCKSTEP_MONITOR_DOCKET_H

#include "collector/diagnosis/diagnosis.h"
#include "collector/monitor/trigger.h"

/* A finding that returns within this time of closing opens again, under its old id. */
#define DOCKET_RELAPSE_NS (900 * NS_PER_S)

struct docket_options {
	const char *data_dir;
	uint64_t close_after_ns; /* doubles with each relapse */
	uint64_t lease_ns;
	struct trigger_limits limits;
	bool alerts;
};

/*
 * Runs a transaction of its own, and only if something may change. A NULL diagnosis says that the
 * job's data has ceased. Returns the number of alerts made, -EBUSY if another collector has the
 * job, or -errno.
 */
int docket__apply(struct store *store, const struct docket_options *options, const char *job,
		  const struct diagnosis *diagnosis, uint64_t now_ns);

#endif
