/* lockstep-agent: profiles the jobs on one node. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "agent/check.h"
#include "agent/options.h"
#include "agent/pipeline.h"
#include "common/log.h"

/* The agent keeps a descriptor for each CPU, process and mapped file. */
static void allow_many_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static void announce_ready(int fd)
{
	if (fd < 0)
		return;
	if (write(fd, "\n", 1) != 1)
		log_debug("nobody waits on --ready-fd %d", fd);
	close(fd);
}

static int run(const struct agent_options *options)
{
	struct pipeline *pipeline = NULL;
	int err;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	prctl(PR_SET_DUMPABLE, 0); /* a core file would hold the jobs' stack bytes */
	allow_many_files();
	err = check__require() ?: pipeline__start(options, &pipeline);
	if (!err) {
		announce_ready((int)options->ready_fd);
		err = pipeline__run(pipeline);
	}
	pipeline__free(pipeline);
	return err;
}

int main(int argc, char **argv)
{
	struct agent_options options;
	int status;

	if (agent_options__parse(&options, argc, argv, &status)) {
		int err = options.check ? check__report(stdout) : run(&options);

		status = err ? EXIT_FAILURE : EXIT_SUCCESS;
	}
	agent_options__release(&options);
	return status;
}
