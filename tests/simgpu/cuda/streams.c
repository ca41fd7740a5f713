/*
 * streams.c - streams advance on the clock. Work gets its start and end as soon as they can be
 * known, which is at once unless it stands behind a gate; one thread retries closed gates.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/param.h>
#include <utlist.h>

#include "tests/simgpu/cuda/driver.h"

#define LAUNCH_LATENCY_NS 4000
#define GATE_RETRY_NS 200000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t gate_closed = PTHREAD_COND_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static CUstream streams;
static uint32_t next_stream_id = 13;
static bool retrying;
static __thread CUstream per_thread_streams[DEVICE_COUNT];

static void sleep_until(uint64_t time_ns)
{
	struct timespec until = { (time_t)(time_ns / 1000000000), (long)(time_ns % 1000000000) };

	if (time_ns <= sim__now_ns())
		return;
	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
		continue;
}

/* Returns whether everything in the stream has its times. */
static bool advance(CUstream stream)
{
	struct work *work;

	while ((work = stream->waiting)) {
		work->start_ns = MAX(stream->free_ns, work->submit_ns + LAUNCH_LATENCY_NS);
		work->end_ns = work->start_ns + work->duration_ns;
		if (work->gate && !work->gate(work->gate_argument, work->start_ns, &work->end_ns))
			return false;
		stream->free_ns = work->end_ns;
		stream->ends_ns[stream->timed++ % QUEUE_DEPTH] = work->end_ns;
		if (work->kind != WORK_MARKER)
			truth__work(work);
		if (work->ticket)
			driver__tracer()->timed(work);
		stream->waiting = work->next;
		free(work);
		pthread_cond_broadcast(&progress);
	}
	return true;
}

static void *retry_gates(void *unused)
{
	pthread_setname_np(pthread_self(), "cuda-EvtHandlr");
	pthread_mutex_lock(&lock);
	for (;;) {
		bool settled = true;

		for (CUstream stream = streams; stream; stream = stream->next)
			settled &= advance(stream);
		if (settled) {
			pthread_cond_wait(&gate_closed, &lock);
			continue;
		}
		pthread_mutex_unlock(&lock);
		sleep_until(sim__now_ns() + GATE_RETRY_NS);
		pthread_mutex_lock(&lock);
	}
	return unused;
}

static void retry_later(void)
{
	sigset_t all, saved;
	pthread_t thread;

	if (!retrying) {
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &saved);
		if (pthread_create(&thread, NULL, retry_gates, NULL))
			abort();
		pthread_sigmask(SIG_SETMASK, &saved, NULL);
		retrying = true;
	}
	pthread_cond_signal(&gate_closed);
}

/* Waits until at most `allowed` pieces of work are unfinished. */
static void wait_for(CUstream stream, uint64_t allowed)
{
	uint64_t count, end_ns = 0;

	pthread_mutex_lock(&lock);
	count = stream->submitted - MIN(stream->submitted, allowed);
	while (stream->timed < count)
		pthread_cond_wait(&progress, &lock);
	if (count)
		end_ns = stream->ends_ns[(count - 1) % QUEUE_DEPTH];
	pthread_mutex_unlock(&lock);
	sleep_until(end_ns);
}

void stream__submit(CUstream stream, const struct work *work)
{
	const struct tracer *tracer = driver__tracer();
	struct work *copy = malloc(sizeof(*copy));

	if (!copy)
		abort();
	*copy = *work;
	if (stream->capture) {
		LL_APPEND(stream->capture->nodes, copy);
		return;
	}
	wait_for(stream, QUEUE_DEPTH - 1);
	copy->device = stream->context->device;
	copy->context = stream->context->id;
	copy->stream = stream->id;
	copy->submit_ns = sim__now_ns();
	if (tracer && copy->kind != WORK_MARKER)
		tracer->submitted(copy);

	pthread_mutex_lock(&lock);
	stream->submitted++;
	LL_APPEND(stream->waiting, copy);
	if (!advance(stream))
		retry_later();
	pthread_mutex_unlock(&lock);
}

void stream__wait(CUstream stream)
{
	truth__flush(); /* the wait may never end */
	wait_for(stream, 0);
	truth__flush();
}

void streams__wait(CUcontext context)
{
	CUstream first;

	pthread_mutex_lock(&lock);
	first = streams;
	pthread_mutex_unlock(&lock);
	for (CUstream stream = first; stream; stream = stream->next) {
		if (stream->context == context)
			stream__wait(stream);
	}
}

CUstream stream__new(CUcontext context)
{
	CUstream stream = calloc(1, sizeof(*stream));

	if (!stream)
		abort();
	stream->context = context;
	pthread_mutex_lock(&lock);
	stream->id = next_stream_id++;
	LL_PREPEND(streams, stream);
	pthread_mutex_unlock(&lock);
	return stream;
}

CUstream stream__resolve(CUstream handle, bool per_thread)
{
	CUcontext context = driver__context();
	CUstream *own = &per_thread_streams[context->device];

	if (handle == CU_STREAM_PER_THREAD || (!handle && per_thread)) {
		if (!*own)
			*own = stream__new(context);
		return *own;
	}
	return !handle || handle == CU_STREAM_LEGACY ? context->legacy_stream : handle;
}

void streams__forget(void)
{
	pthread_mutex_init(&lock, NULL);
	pthread_cond_init(&gate_closed, NULL);
	pthread_cond_init(&progress, NULL);
	memset(per_thread_streams, 0, sizeof(per_thread_streams));
	streams = NULL;
	retrying = false;
}

CUresult cuStreamCreate(CUstream *stream, unsigned int flags)
{
	(void)flags;
	*stream = stream__new(driver__context());
	return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id)
{
	*id = stream__resolve(stream, false)->id;
	return CUDA_SUCCESS;
}

void simgpu_set_stream_id(CUstream stream, uint32_t id)
{
	stream__resolve(stream, false)->id = id;
}
