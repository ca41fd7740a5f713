/* injection.c - the entry point that cuInit calls, and the settings from the environment. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/inject/control.h"
#include "agent/inject/system.h"

static bool started, watching_forks;

static enum gpu_mode read_mode(const char *mode)
{
	if (!mode || !*mode || !strcmp(mode, "on-demand"))
		return GPU_MODE_ON_DEMAND;
	if (!strcmp(mode, "sampled"))
		return GPU_MODE_SAMPLED;
	if (strcmp(mode, "off") != 0)
		dprintf(STDERR_FILENO,
			"lockstep: GPU timing is off, because LOCKSTEP_GPU_MODE is not "
			"sampled, on-demand or off\n");
	return GPU_MODE_OFF;
}

static void after_fork(void)
{
	control__forget();
	started = false;
}

static void start(void)
{
	const char *capture = secure_getenv("LOCKSTEP_CAPTURE");
	const char *mode = secure_getenv("LOCKSTEP_GPU_MODE");
	struct control_options options = {
		.mode = read_mode(mode),
		.mode_is_set = mode && *mode,
		.wait_for_agent = capture && !strcmp(capture, "1"),
	};
	int err = watching_forks ? 0 : -pthread_atfork(NULL, NULL, after_fork);

	watching_forks = !err;
	err = err ?: control__start(&options);
	if (err)
		dprintf(STDERR_FILENO,
			"lockstep: GPU timing is off: %s; check this process's limits "
			"on files, memory and threads\n",
			strerror(-err));
}

/* A forked child's cuInit calls it again. It always returns 1: at 0 the driver unloads the library.
 */
EXPORTED int InitializeInjection(void)
{
	int saved_errno = errno;

	if (!EXCHANGE(started, true))
		start();
	errno = saved_errno;
	return 1;
}
