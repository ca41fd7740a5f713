/*
 * activity.c - activity buffers. A record takes its place at the launch and is complete when its
 * work has ended. Unless forced, a buffer comes back only when all of its records are complete,
 * and without a flush only when it is also full. From 13.0 each thread fills a buffer of its own.
 */
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

#include "tests/simgpu/cupti/tracer.h"

#define UNTIMED_EVERY 10
#define SKEW_NS 30000000000ULL

struct buffer {
	uint8_t *bytes;
	size_t size, used;
	uint32_t serial, untimed;
	uint64_t last_end_ns;
	pthread_t owner;
	bool full;
	struct buffer *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Held while buffers are handed back, so that a flush also waits for those already on their way. */
static pthread_mutex_t delivery = PTHREAD_MUTEX_INITIALIZER;
static struct {
	CUpti_BuffersCallbackRequestFunc request;
	CUpti_BuffersCallbackCompleteFunc complete;
	CUpti_TimestampCallbackFunc clock;
	uint64_t clock_offset_ns;
	uint64_t kinds;
	struct buffer *buffers;
	size_t dropped;
} state;
static uint32_t serials, records_delivered;
static bool saw_graphs;
static __thread bool in_buffer_callback;

static void after_fork(void)
{
	pthread_mutex_init(&lock, NULL);
	pthread_mutex_init(&delivery, NULL);
}

/* Like the real one, a child keeps its parent's subscriber and buffers. */
__attribute__((constructor)) static void on_load(void)
{
	pthread_atfork(NULL, NULL, after_fork);
}

static void finish_records(struct buffer *buffer, uint64_t now_ns, uint64_t offset_ns)
{
	bool lose_some = tracer__has_fault("untimed");
	uint64_t skew_ns = tracer__has_fault("skewed") ? SKEW_NS : 0;
	CUpti_Activity *record = NULL;

	while (!cuptiActivityGetNextRecord(buffer->bytes, buffer->used, &record)) {
		uint64_t *times = record__times(record);
		bool lost = ++records_delivered % UNTIMED_EVERY == 0 && lose_some;

		if (!times[1] || times[1] > now_ns || lost) {
			times[0] = times[1] = 0;
		} else {
			uint64_t shift_ns =
				offset_ns + (records_delivered % 2 ? skew_ns : -skew_ns);

			times[0] += shift_ns;
			times[1] += shift_ns;
		}
	}
}

static void deliver(bool only_full, bool forced)
{
	struct buffer *ready = NULL, *buffer, *after;
	CUpti_BuffersCallbackCompleteFunc complete;
	uint64_t now_ns = sim__now_ns(), offset_ns;

	pthread_mutex_lock(&delivery);
	pthread_mutex_lock(&lock);
	LL_FOREACH_SAFE(state.buffers, buffer, after) {
		if (forced || (!buffer->untimed && buffer->last_end_ns <= now_ns &&
			       (buffer->full || !only_full))) {
			LL_DELETE(state.buffers, buffer);
			LL_PREPEND(ready, buffer); /* newest first: order is not promised */
		}
	}
	complete = state.complete;
	offset_ns = state.clock_offset_ns;
	pthread_mutex_unlock(&lock);

	in_buffer_callback = true;
	LL_FOREACH_SAFE(ready, buffer, after) {
		finish_records(buffer, now_ns, offset_ns);
		complete(NULL, 0, buffer->bytes, buffer->size, buffer->used);
		free(buffer);
	}
	in_buffer_callback = false;
	pthread_mutex_unlock(&delivery);
}

static struct buffer *request_buffer(void)
{
	struct buffer *buffer = calloc(1, sizeof(*buffer));
	size_t max_records = 0;

	if (!buffer)
		abort();
	in_buffer_callback = true;
	state.request(&buffer->bytes, &buffer->size, &max_records);
	in_buffer_callback = false;
	if (!buffer->bytes || !buffer->size) {
		if (tracer__version() < VERSION_12_9)
			tracer__crash("a buffer request was declined");
		free(buffer);
		return NULL;
	}
	if ((uintptr_t)buffer->bytes % 8)
		tracer__crash("a buffer is not aligned");
	memset(buffer->bytes, 0, buffer->size);
	buffer->serial = ++serials;
	buffer->owner = pthread_self();
	LL_APPEND(state.buffers, buffer);
	return buffer;
}

static struct buffer *current_buffer(void)
{
	struct buffer *buffer;

	LL_FOREACH(state.buffers, buffer) {
		if (!buffer->full &&
		    (tracer__version() < 130000 || pthread_equal(buffer->owner, pthread_self())))
			return buffer;
	}
	return request_buffer();
}

void activity__submitted(struct work *work)
{
	size_t size = record__size(record__kind(work));
	struct buffer *buffer = NULL;
	bool filled = false;

	pthread_mutex_lock(&lock);
	saw_graphs |= work->graph != 0;
	if (state.request && state.kinds >> record__kind(work) & 1) {
		buffer = current_buffer();
		state.dropped += !buffer;
	}
	if (buffer) {
		record__write(buffer->bytes + buffer->used, work);
		work->ticket = (uint64_t)buffer->serial << 32 | buffer->used;
		buffer->used += size;
		buffer->untimed++;
		buffer->full = buffer->size - buffer->used <
			       record__size(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
		filled = buffer->full;
	}
	pthread_mutex_unlock(&lock);
	if (filled)
		deliver(true, false);
}

void activity__timed(const struct work *work)
{
	struct buffer *buffer;

	pthread_mutex_lock(&lock);
	LL_SEARCH_SCALAR(state.buffers, buffer, serial, work->ticket >> 32);
	if (buffer) {
		uint64_t *times = record__times(buffer->bytes + (uint32_t)work->ticket);

		times[0] = work->start_ns;
		times[1] = work->end_ns;
		buffer->untimed--;
		buffer->last_end_ns = MAX(buffer->last_end_ns, work->end_ns);
	}
	pthread_mutex_unlock(&lock);
}

void activity__reset(void)
{
	pthread_mutex_lock(&lock);
	if (state.buffers)
		tracer__crash("cuptiFinalize before a flush");
	memset(&state, 0, sizeof(state));
	pthread_mutex_unlock(&lock);
}

bool activity__saw_graphs(void)
{
	bool seen;

	pthread_mutex_lock(&lock);
	seen = saw_graphs;
	pthread_mutex_unlock(&lock);
	return seen;
}

/* The client's clock less the monotonic one, from the tightest of several readings. */
static uint64_t measure_clock_offset(void)
{
	uint64_t best_ns = UINT64_MAX, offset_ns = 0;

	for (int i = 0; i < 32; i++) {
		uint64_t before_ns = sim__now_ns();
		uint64_t client_ns = state.clock ? state.clock() : sim__clock_ns(CLOCK_REALTIME);
		uint64_t took_ns = sim__now_ns() - before_ns;

		if (took_ns < best_ns) {
			best_ns = took_ns;
			offset_ns = client_ns - (before_ns + took_ns / 2);
		}
	}
	return offset_ns;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
	CUptiResult result = tracer__attach();

	if (kind == CUPTI_ACTIVITY_KIND_KERNEL)
		tracer__crash("CUPTI_ACTIVITY_KIND_KERNEL would serialise the workload");
	if (result || kind >= 64)
		return result ?: CUPTI_ERROR_INVALID_KIND;
	if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && tracer__has_fault("no-privilege"))
		return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
	pthread_mutex_lock(&lock);
	if (!state.kinds) /* a clock that is registered later has no effect */
		state.clock_offset_ns = measure_clock_offset();
	state.kinds |= 1ULL << kind;
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
	if (kind >= 64)
		return CUPTI_ERROR_INVALID_KIND;
	pthread_mutex_lock(&lock);
	state.kinds &= ~(1ULL << kind);
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
					   CUpti_BuffersCallbackCompleteFunc complete)
{
	if (!request || !complete)
		return CUPTI_ERROR_INVALID_PARAMETER;
	pthread_mutex_lock(&lock);
	state.request = request;
	state.complete = complete;
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock)
{
	if (!clock)
		return CUPTI_ERROR_INVALID_PARAMETER;
	pthread_mutex_lock(&lock);
	state.clock = clock;
	pthread_mutex_unlock(&lock);
	return tracer__attach();
}

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
	if (in_buffer_callback)
		tracer__crash("a flush inside a buffer callback");
	if (!tracer__is_attached())
		tracer__crash("a flush before initialisation");
	while (tracer__has_fault("flush-hangs"))
		pause();
	deliver(false, flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped)
{
	(void)context, (void)stream;
	if (tracer__has_fault("no-drop-count"))
		return CUPTI_ERROR_UNKNOWN;
	pthread_mutex_lock(&lock);
	*dropped = state.dropped;
	state.dropped = 0;
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}
