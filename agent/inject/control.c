#include "agent/inject/control.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "agent/inject/session.h"
#include "agent/inject/system.h"
#include "common/macros.h"

/* With CUPTI's buffers and the other rings, under 16 MB. A page costs memory once it is used. */
#define DATA_BYTES (8 << 20)
#define NAMES_BYTES (1280 << 10)
#define FLUSH_INTERVAL_NS (20 * NS_PER_MS)
#define EXIT_WAIT_NS (3 * NS_PER_S)

static struct control {
	struct writer *writer;
	struct ring_header *header;
	enum gpu_mode mode;
	pid_t thread_owner; /* the process in which the thread runs */
	bool tracing, traced_before;
	bool failed, had_window; /* since the last wake */
	bool gave_way;           /* to another client of CUPTI */
	uint32_t exiting, finished;
} control;

static void set_state(enum gpu_state state, const char *detail)
{
	STORE(control.header->status[GPU_STATUS_DETAIL], writer__name(control.writer, detail));
	STORE(control.header->status[GPU_STATUS_STATE], state);
}

static enum gpu_purpose purpose(void)
{
	return LOAD(control.header->controls[GPU_CONTROL_PURPOSE]);
}

static bool is_wanted(void)
{
	return system__now_ns() < LOAD(control.header->lease_ns) && !LOAD(control.exiting) &&
	       (control.mode == GPU_MODE_SAMPLED || purpose() == GPU_PURPOSE_CAPTURE ||
		LOAD(control.header->controls[GPU_CONTROL_SAMPLED]));
}

static void on_exit_process(void)
{
	/* A child made without the fork handlers has this handler and no thread. */
	if (LOAD(control.thread_owner) != getpid() || EXCHANGE(control.exiting, 1))
		return;
	ADD(control.header->wake, 1);
	system__wake(&control.header->wake);
	system__wait_until_set(&control.finished, system__now_ns() + EXIT_WAIT_NS);
}

static void start_tracing(void)
{
	struct failure failure;

	if (control.gave_way)
		failure__set(&failure, GPU_STATE_OTHER_CLIENT,
			     "another profiler, such as torch.profiler, has used CUPTI in this "
			     "process, so lockstep leaves it alone; restart the process without "
			     "that profiler to get device times");
	else
		control.tracing = session__start(control.writer, purpose(), &failure);
	control.failed = !control.tracing;
	if (control.failed) {
		set_state(failure.state, failure.detail);
		return;
	}
	set_state(GPU_STATE_TRACING, NULL);
	/* Handlers run newest first, and this one must come before those that CUPTI has just added.
	 */
	if (!control.traced_before)
		atexit(on_exit_process);
	control.traced_before = true;
}

/* Brings the session in line with the controls. Returns the value of `wake` that it obeyed. */
static uint32_t obey(void)
{
	uint32_t wake = LOAD(control.header->wake);

	if (wake != LOAD(control.header->woken))
		control.failed = control.had_window = false;
	if (LOAD(control.header->controls[GPU_CONTROL_OTHER_CLIENT]))
		control.gave_way = true;
	if (control.tracing && (control.gave_way || !is_wanted() || !session__poll(purpose()))) {
		session__stop(&control.exiting);
		control.tracing = false;
		control.had_window = LOAD(control.header->controls[GPU_CONTROL_WINDOW_US]);
		set_state(GPU_STATE_DORMANT, NULL);
	}
	if (!control.tracing && !control.failed && !control.had_window && is_wanted())
		start_tracing();
	STORE(control.header->woken, wake);
	return wake;
}

static void *run(void *unused)
{
	prctl(PR_SET_NAME, "lockstep");
	for (;;) {
		uint32_t wake = obey();
		uint64_t lease_ns = LOAD(control.header->lease_ns);
		uint64_t flush_ns = system__now_ns() + FLUSH_INTERVAL_NS;

		if (!LOAD(control.exiting))
			system__wait(&control.header->wake, wake,
				     control.tracing ? MIN(lease_ns, flush_ns) : FOREVER);
		else if (!control.tracing)
			break;
	}
	/* A failure stays, since the agent may not have seen it yet. */
	if (LOAD(control.header->status[GPU_STATUS_STATE]) == GPU_STATE_DORMANT)
		set_state(GPU_STATE_EXITED, NULL);
	STORE(control.finished, 1);
	system__wake(&control.finished);
	return unused;
}

/* The thread blocks all signals, which belong to the workload. */
static int start_thread(void)
{
	sigset_t all, saved;
	pthread_t thread;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	err = pthread_create(&thread, NULL, run, NULL);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (err)
		return -err;
	pthread_detach(thread);
	STORE(control.thread_owner, getpid());
	atexit(on_exit_process);
	return 0;
}

int control__start(const struct control_options *options)
{
	struct writer_options ring = {
		.topic = GPU_RING_TOPIC,
		.data_bytes = DATA_BYTES,
		.names_bytes = NAMES_BYTES,
		.status[GPU_STATUS_MODE] = options->mode,
		.status[GPU_STATUS_MODE_IS_SET] = options->mode_is_set,
	};
	int err = writer__open(&ring, &control.writer);

	if (err)
		return err;
	writer__ring_doorbell(control.writer);
	if (options->mode == GPU_MODE_OFF)
		return 0;
	control.header = writer__header(control.writer);
	control.mode = options->mode;
	if (options->wait_for_agent) {
		system__wait_until_set(&control.header->wake, system__now_ns() + GPU_START_WAIT_NS);
		/* On this thread: CUPTI calls the driver, which is holding its locks for cuInit. */
		obey();
	}
	err = start_thread();
	if (err) {
		if (control.tracing)
			session__stop(&(uint32_t){ 1 });
		set_state(GPU_STATE_CUPTI_FAILED,
			  "cannot start a thread; raise the job's limit on processes");
	}
	return err;
}

void control__forget(void)
{
	session__forget();
	writer__abandon(control.writer);
	control = (struct control){ 0 };
}
