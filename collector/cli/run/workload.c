#include "collector/cli/run/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/cli/run/witness.h"
#include "common/log.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL_BASE 128

struct relay {
	pid_t pid;
	struct witness witness;
	int asked_to_stop; /* the stop signal that we have had since the last SIGCONT, or 0 */
	int stopped_by;    /* the signal that has stopped the command, or 0 */
};

int workload__explain(const char *name, int err)
{
	if (err == -ENOENT)
		log_error("%s: command not found", name);
	else
		log_error("cannot run %s: %s", name, strerror(-err));
	return err == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static _Noreturn void await_gate(int fd, char **argv, bool ignore_sigchld)
{
	bool witnessed;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (TEMP_FAILURE_RETRY(read(fd, &witnessed, sizeof(witnessed))) <= 0)
		_exit(EXIT_FAILURE);
	if (witnessed) /* the witness finds the descendants only while the command lives */
		prctl(PR_SET_PDEATHSIG, 0);
	if (ignore_sigchld)
		signal(SIGCHLD, SIG_IGN);
	execvp(argv[0], argv);
	_exit(workload__explain(argv[0], -errno));
}

int workload__prepare(struct workload *workload, char **argv, bool ignore_sigchld)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ||
	    (workload->pid = fork()) < 0) {
		log_error("cannot start %s: %s", argv[0], strerror(errno));
		return -EAGAIN;
	}
	if (!workload->pid) {
		close(ends[0]);
		await_gate(ends[1], argv, ignore_sigchld);
	}
	close(ends[1]);
	workload->gate_fd = ends[0];
	return 0;
}

void workload__cancel(struct workload *workload)
{
	close(workload->gate_fd);
	TEMP_FAILURE_RETRY(waitpid(workload->pid, NULL, 0));
}

static void mask_one(int how, int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	sigprocmask(how, &set, NULL);
}

static bool is_stop(int number)
{
	return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static void pass_on(struct relay *relay, const siginfo_t *info)
{
	int number = info->si_signo;
	bool from_terminal =
		info->si_code == SI_KERNEL &&
		(is_stop(number) || number == SIGINT || number == SIGQUIT || number == SIGWINCH);
	bool for_group = witness__saw(&relay->witness, number) || from_terminal;

	if (is_stop(number) || number == SIGCONT)
		relay->asked_to_stop = number == SIGCONT ? 0 : number;
	if (!for_group || getpgid(relay->pid) != getpgrp())
		kill(relay->pid, number);
}

static bool in_foreground(void)
{
	int fd = open("/dev/tty", O_RDONLY | O_NOCTTY | O_CLOEXEC);
	bool result = fd >= 0 && tcgetpgrp(fd) == getpgrp();

	if (fd >= 0)
		close(fd);
	return result;
}

/*
 * A shell takes the terminal back only when we stop too. But whoever pauses the command by its own
 * pid will continue only that pid, and would leave us stopped for good.
 */
static void follow_stop(struct relay *relay)
{
	int number = relay->asked_to_stop;
	siginfo_t change = { 0 };

	if (!number && is_stop(relay->stopped_by) && in_foreground())
		number = relay->stopped_by;
	if (!relay->stopped_by || !number)
		return;
	relay->asked_to_stop = 0;
	relay->stopped_by = 0;
	/* While it is pending, a SIGCONT cancels it. One that came earlier shows in the command. */
	raise(number);
	waitid(P_PID, (id_t)relay->pid, &change, WCONTINUED | WEXITED | WNOHANG | WNOWAIT);
	if (change.si_pid) {
		raise(SIGCONT);
		return;
	}
	mask_one(SIG_UNBLOCK, number);
	mask_one(SIG_BLOCK, number);
}

/* Returns true with *status once the command has ended. */
static bool has_ended(struct relay *relay, int *status)
{
	while (waitpid(relay->pid, status, WNOHANG | WUNTRACED | WCONTINUED) > 0) {
		if (WIFEXITED(*status) || WIFSIGNALED(*status))
			return true;
		relay->stopped_by = WIFSTOPPED(*status) ? WSTOPSIG(*status) : 0;
	}
	return false;
}

int workload__run(struct workload *workload)
{
	struct relay relay = { .pid = workload->pid };
	int status = 0, err;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	err = witness__start(&relay.witness, workload->pid);
	if (err)
		log_warn("cannot fork: %s; a signal may reach the command twice", strerror(-err));
	send(workload->gate_fd, &(bool){ !err }, sizeof(bool), MSG_NOSIGNAL);
	close(workload->gate_fd);
	while (!has_ended(&relay, &status)) {
		siginfo_t info;

		follow_stop(&relay);
		if (sigwaitinfo(&all, &info) > 0 && info.si_signo != SIGCHLD &&
		    info.si_pid != getpid())
			pass_on(&relay, &info);
	}
	witness__stop(&relay.witness);
	return status;
}

int workload__mirror(int wait_status)
{
	int number = WTERMSIG(wait_status);

	if (WIFEXITED(wait_status))
		return WEXITSTATUS(wait_status);
	prctl(PR_SET_DUMPABLE, 0); /* our core would replace the command's */
	signal(number, SIG_DFL);
	mask_one(SIG_UNBLOCK, number);
	raise(number);
	return EXIT_SIGNAL_BASE + number;
}
