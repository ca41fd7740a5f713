#include "agent/options.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/request.h"

#define DEFAULT_HZ 19
#define DEFAULT_WAIT_STACKS 100
#define WAIT_STACKS_PER_HZ 10
#define FIELD(name) offsetof(struct agent_options, name)

/* clang-format off */
static const struct option_row rows[] = {
	{ "cgroup", OPTION_LIST, FIELD(cgroups), .value = "PATH",
	  .help = "Profile this cgroup v2 folder and those below it; may repeat" },
	{ "pid", OPTION_LIST, FIELD(pids), .value = "PID",
	  .help = "Profile this process and its descendants; may repeat" },
	{ "all", OPTION_FLAG, FIELD(all), .help = "Profile every process on the node" },
	{ "job", OPTION_STRING, FIELD(job), .value = "NAME",
	  .help = "Put every process in this job, instead of finding each one's own" },
	{ "node", OPTION_STRING, FIELD(node), .value = "NAME",
	  .help = "This node's name (default: the host name)" },
	{ "hz", OPTION_INTEGER, FIELD(hz), .value = "N", .min = 1, .max = 10000,
	  .help = "Samples a second on each CPU (default: 19, or fewer to keep the budget)" },
	{ "no-offcpu", OPTION_FLAG, FIELD(no_offcpu), .help = "Do not follow where threads wait" },
	{ "wait-stacks", OPTION_INTEGER, FIELD(wait_stacks), .value = "N", .min = 1, .max = 100000,
	  .help = "Stacks of waits a second on the node (default: 100, or 10 times --hz if that is more)" },
	{ "overhead-budget", OPTION_PERCENT, FIELD(budget), .value = "PERCENT", .fallback = "0.5%",
	  .help = "The most that always-on work may take of a workload thread's time" },
	{ "window", OPTION_DURATION, FIELD(window_ns), .value = "TIME", .fallback = "10s",
	  .min = 100 * NS_PER_MS, .max = 3600 * NS_PER_S, .help = "How long each profile covers" },
	{ "nvml-interval", OPTION_DURATION, FIELD(nvml_interval_ns), .value = "TIME", .fallback = "1s",
	  .max = 3600 * NS_PER_S, .help = "How often to read each GPU's gauges; 0s never loads NVML" },
	{ "data", OPTION_STRING, FIELD(data_dir), .value = "DIR", .fallback = "/var/lib/lockstep",
	  .help = "The folder that holds the spool" },
	{ "spool-size", OPTION_SIZE, FIELD(spool_bytes), .value = "SIZE", .fallback = "1G",
	  .min = 1 << 20, .max = 1LL << 40, .help = "The most disk space for unsent messages" },
	{ "memory-limit", OPTION_SIZE, FIELD(memory_bytes), .value = "SIZE", .min = 32 << 20, .max = 1LL << 40,
	  .help = "Shed caches and then stacks to stay under this (default: the cgroup's limit)" },
	{ "capture", OPTION_FLAG, FIELD(capture), .help = "Record a timeline from start to exit" },
	{ "capture-id", OPTION_STRING, FIELD(capture_id), .value = "ID", .fallback = "run",
	  .help = "The id of that timeline; agents that give the same one share it" },
	{ "expect", OPTION_STRING, FIELD(expected_program), .value = "PROGRAM",
	  .help = "Prepare for the Python that this program or script will run" },
	{ "ready-fd", OPTION_INTEGER, FIELD(ready_fd), .value = "N", .min = 0, .max = INT_MAX,
	  .help = "Write a byte to this file descriptor and close it once sampling has begun" },
	{ "log-level", OPTION_CHOICE, FIELD(log_level), .value = "LEVEL", .fallback = "info",
	  .choices = log_level_names, .help = "How much to say" },
	{ "check", OPTION_FLAG, FIELD(check),
	  .help = "Report what this machine supports and how to fix what it lacks, then exit" },
	{ 0 },
};
/* clang-format on */

static int build_scope(struct agent_options *options)
{
	int err = 0;

	if (options->all && (options->cgroups.count || options->pids.count)) {
		log_error("--all cannot be combined with --cgroup or --pid; give one or the other");
		return -EINVAL;
	}
	options->scope.all = options->all;
	vector__each(path, &options->cgroups)
		err = err ?: scope__add_cgroup(&options->scope, *path);
	vector__each(pid, &options->pids)
		err = err ?: scope__add_pid(&options->scope, *pid);
	if (!err && scope__is_empty(&options->scope)) {
		log_error("say what to profile: --cgroup PATH, --pid PID or --all");
		return -EINVAL;
	}
	return err;
}

static int complete(struct agent_options *options)
{
	if (!options->node) {
		gethostname(options->host_name, sizeof(options->host_name) - 1);
		options->node = options->host_name;
	}
	if (!options->node[0] || (options->job && !options->job[0])) {
		log_error("--%s needs a name that is not empty", options->node[0] ? "job" : "node");
		return -EINVAL;
	}
	if (!request__is_valid_id(options->capture_id)) {
		log_error("--capture-id takes up to %d letters, digits, '.', '_' and '-'",
			  REQUEST_MAX_ID_BYTES);
		return -EINVAL;
	}
	if (options->ready_fd >= 0 && fcntl((int)options->ready_fd, F_GETFD) < 0) {
		log_error("--ready-fd %d is not an open file descriptor", (int)options->ready_fd);
		return -EINVAL;
	}
	options->hz_is_chosen = options->hz > 0;
	if (!options->wait_stacks)
		options->wait_stacks = MAX(DEFAULT_WAIT_STACKS, WAIT_STACKS_PER_HZ * options->hz);
	options->hz = options->hz ?: DEFAULT_HZ;
	options->cluster.node = options->node;
	options->gpu.capture = options->capture;
	options->gpu.data_dir = options->data_dir;
	return kafka__check_options(&options->kafka) ?: build_scope(options);
}

bool agent_options__parse(struct agent_options *options, int argc, char **argv, int *status)
{
	const struct option_group groups[] = {
		{ rows, options },
		{ gpu_option_rows, &options->gpu },
		{ kafka_option_rows, &options->kafka },
		{ cluster_option_rows, &options->cluster },
		{ health_option_rows, &options->health },
		{ 0 },
	};
	const struct option_command command = {
		.name = "lockstep-agent",
		.arguments = "(--cgroup PATH | --pid PID | --all) [OPTIONS]",
		.summary =
			"Profiles the jobs on this node and sends the profiles to the collector.",
		.groups = groups,
		.variable_prefix = "LOCKSTEP_AGENT_",
	};
	int err;

	*options = (struct agent_options){ .ready_fd = -1 };
	if (!options__parse(&command, argc, argv, status))
		return false;
	log__set_level(options->log_level);
	err = options->check ? 0 : complete(options);
	if (err)
		*status = err == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
	return !err;
}

void agent_options__release(struct agent_options *options)
{
	vector__free(&options->cgroups);
	vector__free(&options->pids);
	vector__free(&options->gpu.files);
	vector__free(&options->kafka.settings);
	scope__release(&options->scope);
}
