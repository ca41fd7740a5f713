#include "collector/cli/run/service.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/cli/programs.h"
#include "common/log.h"

#define MAX_ARGUMENTS 32
#define STOP_PATIENCE_S 120

/* What an administrator has set for a cluster's services must not draw a run into that cluster. */
static const char *const cluster_variables[] = {
	"LOCKSTEP_AGENT_CONFIG",
	"LOCKSTEP_AGENT_BROKERS",
	"LOCKSTEP_AGENT_ALL",
	"LOCKSTEP_AGENT_CGROUP",
	"LOCKSTEP_AGENT_PID",
	"LOCKSTEP_AGENT_KUBERNETES",
	"LOCKSTEP_AGENT_METRICS_LISTEN",
	"LOCKSTEP_COLLECTOR_CONFIG",
	"LOCKSTEP_COLLECTOR_BROKERS",
	"LOCKSTEP_COLLECTOR_DATABASE",
	"LOCKSTEP_COLLECTOR_METRICS_LISTEN",
	"LOCKSTEP_COLLECTOR_TOKENS",
};

static _Noreturn void become(const char *path, const char *const *arguments, pid_t parent,
			     int ready_fd, int lock_fd)
{
	char number[16];
	const char *argv[MAX_ARGUMENTS] = { path, "--ready-fd", number, "--log-level", "warn" };
	int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	size_t count = 5;
	sigset_t none;

	snprintf(number, sizeof(number), "%d", ready_fd);
	while (*arguments && count < MAX_ARGUMENTS - 1)
		argv[count++] = *arguments++;
	for (size_t i = 0; i < ARRAY_SIZE(cluster_variables); i++)
		unsetenv(cluster_variables[i]);
	setsid();
	signal(SIGTERM, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (prctl(PR_SET_PDEATHSIG, SIGTERM) || getppid() != parent)
		_exit(EXIT_FAILURE);
	/* The command's input, output and other descriptors are none of its business. */
	dup2(null_fd, STDIN_FILENO);
	dup2(null_fd, STDOUT_FILENO);
	close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
	fcntl(ready_fd, F_SETFD, 0);
	fcntl(lock_fd, F_SETFD, 0);
	execv(path, (char *const *)argv);
	log_error("cannot run %s: %s", path, strerror(errno));
	_exit(EXIT_FAILURE);
}

static int reap(struct service *service)
{
	int status = 0;

	TEMP_FAILURE_RETRY(waitpid(service->pid, &status, 0));
	service->pid = 0;
	return status;
}

int service__start(struct service *service, const char *const *arguments, int lock_fd)
{
	pid_t parent = getpid(), pid;
	char path[PATH_MAX], byte;
	int ready[2], status, err = programs__find_ours(service->name, path);
	ssize_t got;

	if (err)
		return err;
	if (pipe2(ready, O_CLOEXEC) || (pid = fork()) < 0) {
		log_error("cannot start %s: %s", service->name, strerror(errno));
		return -EAGAIN;
	}
	if (!pid)
		become(path, arguments, parent, ready[1], lock_fd);
	service->pid = pid;
	close(ready[1]);
	got = TEMP_FAILURE_RETRY(read(ready[0], &byte, 1));
	close(ready[0]);
	if (got == 1)
		return 0;
	status = reap(service);
	if (WIFSIGNALED(status))
		log_error("%s died while starting: %s", service->name, strsignal(WTERMSIG(status)));
	return -ECHILD;
}

void service__stop(struct service *service)
{
	struct pollfd end = { .events = POLLIN };
	int status;

	if (!service->pid)
		return;
	end.fd = (int)syscall(SYS_pidfd_open, service->pid, 0);
	kill(service->pid, SIGTERM);
	kill(service->pid, SIGCONT);
	if (end.fd >= 0) {
		if (!TEMP_FAILURE_RETRY(poll(&end, 1, STOP_PATIENCE_S * 1000)))
			kill(service->pid, SIGKILL);
		close(end.fd);
	}
	status = reap(service);
	if (WIFSIGNALED(status))
		log_warn("%s died (%s), so the profile may be incomplete", service->name,
			 strsignal(WTERMSIG(status)));
	else if (WEXITSTATUS(status))
		log_warn("%s failed, so the profile may be incomplete", service->name);
}
