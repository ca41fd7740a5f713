#include "agent/probes/return_safety.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/macros.h"

#define SYSCALL_URETPROBE 335
#define FILTERED_ERRNO EDOM

/* The kernel's answer to that call from anywhere but its trampoline. */
static void ignore_signal(UNUSED int number)
{
}

static bool is_filtered(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYSCALL_URETPROBE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | FILTERED_ERRNO),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };

	sigaction(SIGILL, &(struct sigaction){ .sa_handler = ignore_signal }, NULL);
	if (syscall(SYSCALL_URETPROBE) < 0 && errno == ENOSYS)
		return false; /* returns take a trap instead */
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		return false; /* then no process has a filter */
	return syscall(SYSCALL_URETPROBE) < 0 && errno == FILTERED_ERRNO;
}

bool return_probes__are_safe(void)
{
	static bool tested, safe;
	int status = 0;
	pid_t child;

	if (tested)
		return safe;
	tested = true;
	child = fork();
	if (!child)
		_exit(is_filtered() ? EXIT_FAILURE : EXIT_SUCCESS);
	safe = child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && !status;
	return safe;
}
