/* run.c - `lockstep run`: an agent and a collector around one command. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "collector/cli/commands.h"
#include "collector/cli/programs.h"
#include "collector/cli/run/job.h"
#include "collector/cli/run/service.h"
#include "collector/cli/run/workload.h"
#include "collector/client/client.h"
#include "collector/store/directory.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/utf8.h"

#define RUN_LOCK_WAIT_NS NS_PER_S
#define SERVICES_LOCK_WAIT_NS (120 * NS_PER_S)

struct run {
	const char *data;
	char *job;
	int64_t hz;
	double budget;
	bool capture;
	char **argv;

	char program[PATH_MAX];
	char dir[PATH_MAX]; /* absolute */
	char chosen_name[RUN_JOB_NAME_BYTES];
	int services_lock_fd;
	struct service collector, agent;
	struct workload workload;
};

#define FIELD(name) offsetof(struct run, name)
static const struct option_row rows[] = {
	{ "data", OPTION_STRING, FIELD(data), "DIR",
	  .help = "Keep the profile here (default $LOCKSTEP_DATA or lockstep-data)" },
	{ "job", OPTION_STRING, FIELD(job), "NAME",
	  .help = "The job to create or add to (default $LOCKSTEP_JOB, or a new one)" },
	{ "hz", OPTION_INTEGER, FIELD(hz), "N", "99", "CPU samples a second", .min = 1,
	  .max = 10000 },
	{ "overhead-budget", OPTION_PERCENT, FIELD(budget), "PERCENT", "0.5%",
	  .help = "The most that always-on work may take of a thread's time" },
	{ "capture", OPTION_FLAG, FIELD(capture), .help = "Also record the whole run's timeline" },
	{ 0 },
};

/* Keeps our own descriptors from taking the place of a closed standard one. */
static void fill_standard_descriptors(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}

/*
 * The first lock is ours, and refuses a second run. The second is shared with the services: after
 * a run was killed, the next one waits for them to write their last window.
 */
static int claim_directory(struct run *run)
{
	const char *dir = client__data_dir(run->data);
	int result = directory__create(dir);

	result = result ?: directory__lock(dir, "run.lock", RUN_LOCK_WAIT_NS);
	if (result >= 0)
		result = directory__lock(dir, "services.lock", SERVICES_LOCK_WAIT_NS);
	if (result == -EBUSY)
		log_error("another `lockstep run` is using %s; wait for it, or use another --data "
			  "directory",
			  dir);
	if (result < 0)
		return result;
	run->services_lock_fd = result;
	return realpath(dir, run->dir) ? 0 : -errno;
}

static int start_collector(struct run *run)
{
	/* Any free port, which it writes to collector.url: the usual one may be taken. */
	const char *const arguments[] = { "--data", run->dir, "--listen", "127.0.0.1:0", NULL };

	return service__start(&run->collector, arguments, run->services_lock_fd);
}

static void inject_library(void)
{
	const char *other = getenv("CUDA_INJECTION64_PATH");
	char path[PATH_MAX];

	if (other && *other) {
		if (strcmp(basename(other), "liblockstep.so") != 0)
			log_warn("CUDA_INJECTION64_PATH names another tool, so there will be no "
				 "device times; unset it to get them");
	} else if (programs__find_library(path)) {
		log_warn("cannot find liblockstep.so, so there will be no device times; "
			 "name it in CUDA_INJECTION64_PATH");
	} else {
		setenv("CUDA_INJECTION64_PATH", path, 1);
	}
}

/* For the in-process API. LOCKSTEP_RUN says that an agent is there, and tells runs apart. */
static void offer_library(const struct run *run)
{
	char path[PATH_MAX];

	if (!programs__find_library(path)) {
		setenv("LOCKSTEP_LIBRARY", path, 0);
		setenv("NVTX_INJECTION64_PATH", path, 0);
	}
	if (realpath(run->dir, path))
		setenv("LOCKSTEP_RUN_DATA", path, 1);
	snprintf(path, sizeof(path), "%lld-%d", (long long)time(NULL), getpid());
	setenv("LOCKSTEP_RUN", path, 1);
}

/* Without it NCCL is probed, so neither a user's own plugin nor a missing library needs a word. */
static void offer_nccl_plugin(void)
{
	char path[PATH_MAX];

	if (!programs__find_library(path))
		setenv("NCCL_PROFILER_PLUGIN", path, 0);
}

static int set_environment(struct run *run)
{
	char *inherited = getenv("LOCKSTEP_JOB");
	int err = 0;

	if (!run->job && inherited && *inherited)
		run->job = inherited;
	if (!run->job) {
		err = run_job__choose_name(run->dir, run->argv, run->chosen_name);
		run->job = run->chosen_name;
	}
	utf8__make_valid(run->job, strlen(run->job)); /* as the agent will store it */
	inject_library();
	offer_nccl_plugin();
	offer_library(run);
	setenv("LOCKSTEP_JOB", run->job, 1);
	setenv("LOCKSTEP_GPU_MODE", "sampled", 0);
	if (run->capture)
		setenv("LOCKSTEP_CAPTURE", "1", 1);
	else
		unsetenv("LOCKSTEP_CAPTURE");
	return err;
}

static int start_agent(struct run *run)
{
	char pid[16], hz[24], budget[24], started[24], capture_id[48];
	time_t now = time(NULL);
	struct tm local;
	/* clang-format off */
	const char *const arguments[] = {
		"--data", run->dir, "--job", run->job, "--pid", pid, "--hz", hz,
		"--overhead-budget", budget,
		"--expect", run->program,
		/* To see the first launch, it probes the driver that the program will load. */
		run->capture ? "--capture" : NULL, "--gpu-file", run->program,
		"--capture-id", capture_id, NULL,
	};
	/* clang-format on */

	snprintf(pid, sizeof(pid), "%d", run->workload.pid);
	snprintf(hz, sizeof(hz), "%" PRId64, run->hz);
	snprintf(budget, sizeof(budget), "%.7f", 100 * run->budget);
	/* Runs that share a job each have a capture of their own. */
	strftime(started, sizeof(started), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
	snprintf(capture_id, sizeof(capture_id), "run-%s-%s", started, pid);
	return service__start(&run->agent, arguments, run->services_lock_fd);
}

static int start(struct run *run)
{
	bool ignore_sigchld = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
	int err;

	fill_standard_descriptors();
	err = claim_directory(run);
	err = err ?: start_collector(run);
	err = err ?: set_environment(run);
	err = err ?: workload__prepare(&run->workload, run->argv, ignore_sigchld);
	if (err)
		return err;
	err = start_agent(run);
	if (err) {
		workload__cancel(&run->workload);
		log_info("%s was not started; `lockstep doctor` checks this machine", run->argv[0]);
	}
	return err;
}

int command__run(int argc, char **argv)
{
	struct run run = { .collector.name = "lockstep-collector", .agent.name = "lockstep-agent" };
	const struct option_group groups[] = { { rows, &run }, { 0 } };
	const struct option_command command = {
		.name = "lockstep run",
		.arguments = "[OPTIONS] -- COMMAND [ARGUMENT...]",
		.summary = "Profiles a command and its descendants as one job, and exits as the "
			   "command did.",
		.groups = groups,
		.min_arguments = 1,
		.max_arguments = -1,
		.stop_at_argument = true,
	};
	uint64_t started_ns = clock__unix_ns();
	int status, err, first = options__parse(&command, argc, argv, &status);

	if (!first)
		return status;
	run.argv = argv + first;
	err = programs__find(run.argv[0], run.program);
	if (err)
		return workload__explain(run.argv[0], err);
	err = start(&run);
	if (!err)
		status = workload__run(&run.workload);
	service__stop(&run.agent);
	service__stop(&run.collector);
	if (err)
		return EXIT_FAILURE;
	run_job__summarize(run.data, run.job, run.capture, started_ns);
	return workload__mirror(status);
}
