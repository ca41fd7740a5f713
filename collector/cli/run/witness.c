#include "collector/cli/run/witness.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/cli/run/tree.h"
#include "common/clock.h"

/* `timeout`, for one, signals its child and then the whole group. That is one signal. */
#define GRACE_NS (20 * NS_PER_MS)
#define NAME "signal-witness"

/* Otherwise `pkill lockstep` would signal both of us, and look like a signal for the group. */
static void change_name(void)
{
	int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
	size_t bytes = 0;
	char piece[4096];
	ssize_t got;

	while (fd >= 0 && (got = read(fd, piece, sizeof(piece))) > 0)
		bytes += (size_t)got;
	close(fd);
	if (bytes)
		strncpy(program_invocation_name, bytes >= sizeof(NAME) ? NAME : "", bytes);
	prctl(PR_SET_NAME, NAME);
}

/*
 * Waits for the end of our parent's exit: a command that was stopped during it would get SIGHUP,
 * as part of an orphaned group, and die before its children are known.
 */
static void clean_up(pid_t parent, pid_t command, int command_fd)
{
	struct pollfd end = { .fd = (int)syscall(SYS_pidfd_open, parent, 0), .events = POLLIN };

	if (end.fd >= 0 && getppid() == parent)
		TEMP_FAILURE_RETRY(poll(&end, 1, -1));
	end.fd = command_fd;
	if (poll(&end, 1, 0) <= 0)
		tree__kill(command);
}

/* Its socket closes only if we are killed. */
static _Noreturn void answer(int fd, pid_t parent, pid_t command)
{
	const struct timespec grace = { .tv_nsec = GRACE_NS };
	int number, command_fd;

	change_name();
	dup2(fd, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	command_fd = (int)syscall(SYS_pidfd_open, command, 0);
	while (read(STDIN_FILENO, &number, sizeof(number)) == sizeof(number)) {
		sigset_t set;
		bool seen;

		sigemptyset(&set);
		sigaddset(&set, number);
		seen = TEMP_FAILURE_RETRY(sigtimedwait(&set, NULL, &grace)) == number;
		send(STDIN_FILENO, &seen, sizeof(seen), MSG_NOSIGNAL);
	}
	if (command_fd >= 0)
		clean_up(parent, command, command_fd);
	_exit(EXIT_SUCCESS);
}

int witness__start(struct witness *witness, pid_t command)
{
	int ends[2], err;
	pid_t parent = getpid(), pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return -errno;
	pid = fork();
	if (!pid)
		answer(ends[1], parent, command);
	err = pid < 0 ? -errno : 0;
	close(ends[1]);
	if (err)
		close(ends[0]);
	else
		*witness = (struct witness){ pid, ends[0] };
	return err;
}

void witness__stop(struct witness *witness)
{
	if (!witness->pid)
		return;
	kill(witness->pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(witness->pid, NULL, 0));
	close(witness->fd);
	witness->pid = 0;
}

bool witness__saw(struct witness *witness, int signal_number)
{
	bool seen = false;

	if (!witness->pid ||
	    send(witness->fd, &signal_number, sizeof(signal_number), MSG_NOSIGNAL) < 0)
		return false;
	return TEMP_FAILURE_RETRY(read(witness->fd, &seen, sizeof(seen))) > 0 && seen;
}
