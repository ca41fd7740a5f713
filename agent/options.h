/* options.h - the agent's command line. */
#ifndef LOCKSTEP_AGENT_OPTIONS_H
#define LOCKSTEP_AGENT_OPTIONS_H

#include <limits.h>

#include "agent/gpu/gpu.h"
#include "agent/kernel/scope.h"
#include "agent/pods/cluster.h"
#include "common/health.h"
#include "common/kafka.h"

struct agent_options {
	struct option_list cgroups, pids;
	bool all;
	const char *job, *node, *data_dir, *capture_id;
	const char *expected_program;
	int64_t hz, wait_stacks, ready_fd;
	bool hz_is_chosen;
	uint64_t window_ns, nvml_interval_ns, spool_bytes, memory_bytes;
	bool capture, check, no_offcpu;
	double budget;
	int log_level;
	struct kafka_options kafka;
	struct gpu_options gpu;
	struct cluster_options cluster;
	struct health_options health;

	struct scope scope; /* from cgroups, pids and all */
	char host_name[HOST_NAME_MAX + 1];
};

/*
 * Returns true if the agent should go on; otherwise it has said why and set *status. Either way the
 * caller releases *options.
 */
bool agent_options__parse(struct agent_options *options, int argc, char **argv, int *status);
void agent_options__release(struct agent_options *options);

#endif
