#include "collector/cli/run_witness.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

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

/* It ends when its socket closes, so also when we are killed. */
static _Noreturn void answer(int fd)
{
	const struct timespec grace = { .tv_nsec = GRACE_NS };
	int number;

	change_name();
	dup2(fd, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	while (read(STDIN_FILENO, &number, sizeof(number)) == sizeof(number)) {
		sigset_t set;
		bool seen;

		sigemptyset(&set);
		sigaddset(&set, number);
		seen = TEMP_FAILURE_RETRY(sigtimedwait(&set, NULL, &grace)) == number;
		send(STDIN_FILENO, &seen, sizeof(seen), MSG_NOSIGNAL);
	}
	_exit(EXIT_SUCCESS);
}

int witness__start(struct witness *witness)
{
	int ends[2], err;
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return -errno;
	pid = fork();
	if (!pid)
		answer(ends[1]);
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
