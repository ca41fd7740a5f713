/*
 * nccl.c - the NCCL profiler plugin. It numbers each communicator's collectives from its birth,
 * whether or not an agent listens. No call fails, since NCCL would then unload the plugin.
 */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/inject/nccl_profiler.h"
#include "agent/inject/nccl_ring.h"
#include "agent/inject/system.h"
#include "agent/inject/writer.h"
#include "common/macros.h"

#define DATA_BYTES (1 << 20)
#define NAMES_BYTES 8192
#define TASK_EVENTS (NCCL_EVENT_PLAN | NCCL_EVENT_COLLECTIVE | NCCL_EVENT_PAIRWISE)

struct communicator {
	uint64_t hash;
	int64_t next_sequence;
	int rank, size;
};

struct caller {
	uint64_t launch_ns;        /* its next kernel is launched after this */
	uint64_t start_ns, end_ns; /* of the plan whose tasks are being reported */
	struct nccl_call held;     /* until it is known whether it is the last of its plan */
	uint64_t random;
	uint32_t tid;
};

void lockstep_collective_probe(uint64_t ticket);

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static struct writer *writer;
static bool opened, watching_forks;
static uint32_t last_ticket;
static __thread struct caller caller;
/* Their addresses are the handles of a plan, and of a call that was captured into a CUDA graph. */
static char plan, in_graph;

static void after_fork(void)
{
	writer__abandon(writer);
	writer = NULL;
	opened = false;
	opening = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	caller = (struct caller){ 0 };
}

static void open_ring(void)
{
	const struct writer_options options = { NCCL_RING_TOPIC, DATA_BYTES, NAMES_BYTES, { 0 } };
	const char *capture = secure_getenv("LOCKSTEP_CAPTURE");
	int err = watching_forks ? 0 : -pthread_atfork(NULL, NULL, after_fork);
	struct writer *made;

	watching_forks = !err;
	err = err ?: writer__open(&options, &made);
	if (err) {
		dprintf(STDERR_FILENO,
			"lockstep: the NCCL plugin is off: %s; check this process's limits on "
			"files and memory\n",
			strerror(-err));
		return;
	}
	STORE(writer, made);
	lockstep_collective_probe(0);
	if (capture && !strcmp(capture, "1"))
		system__wait_until_set(&writer__header(made)->wake,
				       system__now_ns() + NCCL_START_WAIT_NS);
}

static void *new_communicator(uint64_t hash, int size, int rank)
{
	int saved_errno = errno;
	struct communicator *communicator = malloc(sizeof(*communicator));

	if (communicator)
		*communicator = (struct communicator){ .hash = hash, .rank = rank, .size = size };
	pthread_mutex_lock(&opening);
	if (!opened)
		open_ring();
	opened = true;
	pthread_mutex_unlock(&opening);
	errno = saved_errno;
	return communicator;
}

/* Returns 0 unless the call is chosen for a stack. */
static uint32_t take_stack(struct writer *ring)
{
	uint32_t every = LOAD(writer__header(ring)->controls[NCCL_CONTROL_STACK_EVERY]);
	uint32_t ticket;

	caller.random = caller.random * 6364136223846793005ULL + 2ULL * caller.tid + 1;
	if (!every || (caller.random >> 32) % every)
		return 0;
	ticket = ADD(last_ticket, 1) + 1;
	lockstep_collective_probe(ticket);
	return ticket;
}

static void write_held(bool last)
{
	struct writer *ring = LOAD(writer);

	caller.held.last = last;
	if (ring && caller.held.record.size)
		writer__put(ring, &caller.held.record);
	caller.held.record.size = 0;
}

static void report(struct communicator *communicator, uint64_t type, const struct nccl_event *event)
{
	struct nccl_call call = {
		.record = { sizeof(call), NCCL_RECORD_CALL },
		.start_ns = caller.start_ns,
		.end_ns = caller.end_ns,
		.communicator = communicator->hash,
		.sequence = -1,
		.rank = communicator->rank,
		.size = communicator->size,
	};
	struct writer *ring = LOAD(writer);

	if (!ring)
		return;
	if (type == NCCL_EVENT_COLLECTIVE) {
		/* Only some ranks hear of a graph's replays, so counting them would part the ranks.
		 */
		if (event->parent != &in_graph)
			call.sequence = ADD(communicator->next_sequence, 1);
		call.count = event->collective.count;
		call.peer = event->collective.root;
		call.operation = writer__name(ring, event->collective.operation);
		call.type = writer__name(ring, event->collective.type);
		call.algorithm = writer__name(ring, event->collective.algorithm);
		call.protocol = writer__name(ring, event->collective.protocol);
	} else {
		call.count = event->pairwise.count;
		call.peer = event->pairwise.peer;
		call.operation = writer__name(ring, event->pairwise.operation);
		call.type = writer__name(ring, event->pairwise.type);
	}
	call.tid = caller.tid = caller.tid ?: (uint32_t)syscall(SYS_gettid);
	write_held(false);
	call.ticket = take_stack(ring);
	caller.held = call;
}

static int start_event(void *context, void **handle, uint64_t type, const struct nccl_event *event)
{
	*handle = NULL;
	if (type == NCCL_EVENT_COLLECTIVE_API && event->api.in_graph) {
		*handle = &in_graph;
	} else if (type == NCCL_EVENT_LAUNCH) {
		caller.launch_ns = system__now_ns();
	} else if (type == NCCL_EVENT_PLAN) {
		/* Without launch events, all we know is that it came after the previous plan. */
		caller.start_ns = caller.launch_ns;
		caller.launch_ns = caller.end_ns = system__now_ns();
		*handle = &plan;
	} else if (context && (type == NCCL_EVENT_COLLECTIVE || type == NCCL_EVENT_PAIRWISE)) {
		report(context, type, event);
	}
	return 0;
}

static int start_event_v4(void *context, void **handle, const struct nccl_event *event)
{
	return start_event(context, handle, *(const uint8_t *)&event->type, event);
}

static int start_event_v5(void *context, void **handle, const struct nccl_event *event)
{
	return start_event(context, handle, event->type, event);
}

static int stop_event(void *handle)
{
	if (handle == &plan)
		write_held(true);
	return 0;
}

static int record_state(void *handle UNUSED, int state UNUSED, void *arguments UNUSED)
{
	return 0;
}

static int finalize(void *context)
{
	free(context);
	return 0;
}

static int init_v4(void **context, int *mask, const char *name UNUSED, uint64_t hash,
		   int nodes UNUSED, int size, int rank, void *logger UNUSED)
{
	*context = new_communicator(hash, size, rank);
	STORE(*mask, TASK_EVENTS);
	return 0;
}

static int init_v5(void **context, uint64_t hash, int *mask, const char *name UNUSED,
		   int nodes UNUSED, int size, int rank, void *logger UNUSED)
{
	*context = new_communicator(hash, size, rank);
	STORE(*mask, TASK_EVENTS | NCCL_EVENT_COLLECTIVE_API | NCCL_EVENT_LAUNCH);
	return 0;
}

EXPORTED const struct nccl_profiler_v4 ncclProfiler_v4 = {
	"lockstep",
	init_v4,
	{ start_event_v4, stop_event, record_state, finalize },
};

EXPORTED const struct nccl_profiler_v5 ncclProfiler_v5 = {
	"lockstep",
	init_v5,
	{ start_event_v5, stop_event, record_state, finalize },
};
