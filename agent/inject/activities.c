#include "agent/inject/activities.h"

#include <sys/mman.h>

#include "agent/inject/launches.h"
#include "agent/inject/records.h"
#include "agent/inject/system.h"
#include "common/macros.h"

/* Many small buffers, because CUPTI 13 gives one to each thread and holds any with a running
 * kernel. */
#define BUFFER_COUNT 64
#define BUFFER_BYTES ((size_t)48 << 10)
#define POOL_BYTES (BUFFER_COUNT * BUFFER_BYTES)
#define EXTRA_BYTES (BUFFER_BYTES - 4096) /* an odd size, by which they are known again */

/* Never CUPTI_ACTIVITY_KIND_KERNEL, which makes kernels run one at a time. */
static const CUpti_ActivityKind kinds[] = {
	CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
	CUPTI_ACTIVITY_KIND_MEMCPY,
	CUPTI_ACTIVITY_KIND_MEMCPY2,
	CUPTI_ACTIVITY_KIND_MEMSET,
};

/* Only timelines show these, so windows do not pay for them. A refusal loses only that kind. */
static const CUpti_ActivityKind capture_kinds[] = {
	CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
	CUPTI_ACTIVITY_KIND_MEMORY2,
};

static uint8_t pool[POOL_BYTES] __attribute__((aligned(4096)));

/* CUPTI's buffer callbacks take no context, and cannot be unregistered. */
static struct {
	const struct cupti *cupti;
	struct writer *writer;
	uint64_t lent;        /* one bit for each buffer of the pool */
	uint64_t written_off; /* lent ones that went to another profiler's callback */
	uint32_t extra_lent;
	bool has_capture_kinds;
	uint64_t clock_offset_ns;
} shared;

/*
 * CUPTI keeps this callback after a session, and the next profiler may expect its default, Unix
 * time. So this is Unix time, but from the monotonic clock: a step cannot bend a session.
 */
static uint64_t read_clock(void)
{
	return system__now_ns() + LOAD(shared.clock_offset_ns);
}

static uint8_t *take_buffer(void)
{
	uint64_t lent = LOAD(shared.lent);

	while (~lent) {
		int index = __builtin_ctzll(~lent);

		if (SWAP_IF(shared.lent, lent, lent | 1ULL << index))
			return pool + index * BUFFER_BYTES;
	}
	return NULL;
}

/* Declining a request can crash CUPTI before 12.9, which is worse than passing the memory limit. */
static uint8_t *take_extra_buffer(void)
{
	void *buffer;

	if (LOAD(shared.cupti)->version >= CUPTI_VERSION_12_9)
		return NULL;
	buffer =
		mmap(NULL, EXTRA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (buffer == MAP_FAILED)
		return NULL;
	ADD(shared.extra_lent, 1);
	return buffer;
}

static void on_request(uint8_t **buffer, size_t *size, size_t *max_records)
{
	*max_records = 0;
	*buffer = take_buffer();
	*size = BUFFER_BYTES;
	if (!*buffer) {
		*buffer = take_extra_buffer();
		*size = *buffer ? EXTRA_BYTES : 0;
	}
}

static void write_allocation(struct writer *writer, struct gpu_allocation *allocation)
{
	uint64_t offset_ns = LOAD(shared.clock_offset_ns);

	if (launches__left_out(allocation->correlation))
		return;
	if (allocation->time_ns <= offset_ns) {
		writer__count(writer, GPU_LOST_UNTIMED, 1);
		return;
	}
	allocation->time_ns -= offset_ns;
	if (!writer__put(writer, &allocation->record))
		writer__count(writer, GPU_LOST_ACTIVITIES, 1);
}

static void write_activity(struct writer *writer, const CUpti_Activity *record)
{
	uint64_t offset_ns = LOAD(shared.clock_offset_ns);
	struct gpu_allocation allocation;
	struct gpu_activity activity;

	if (records__convert_allocation(writer, record, &allocation))
		write_allocation(writer, &allocation);
	if (!records__convert(writer, record, &activity) ||
	    launches__left_out(activity.correlation))
		return;
	if (activity.start_ns <= offset_ns || activity.end_ns < activity.start_ns) {
		writer__count(writer, GPU_LOST_UNTIMED, 1);
		return;
	}
	activity.start_ns -= offset_ns;
	activity.end_ns -= offset_ns;
	if (!writer__put(writer, &activity.record))
		writer__count(writer, GPU_LOST_ACTIVITIES, 1);
}

static void write_buffer(struct writer *writer, uint8_t *buffer, size_t valid_bytes)
{
	const struct cupti *cupti = LOAD(shared.cupti);
	CUpti_Activity *record = NULL;
	CUptiResult result;

	while (!(result = cupti->ActivityGetNextRecord(buffer, valid_bytes, &record)))
		write_activity(writer, record);
	if (result != CUPTI_ERROR_MAX_LIMIT_REACHED)
		writer__count(writer, GPU_LOST_UNKNOWN, 1);
}

static void on_complete(UNUSED CUcontext context, UNUSED uint32_t stream, uint8_t *buffer,
			size_t size, size_t valid_bytes)
{
	struct writer *writer = LOAD(shared.writer);
	uintptr_t offset = (uintptr_t)buffer - (uintptr_t)pool;

	/* Another profiler's buffer comes here if it was lent before our callbacks replaced its
	 * own. */
	if (offset >= POOL_BYTES && (size != EXTRA_BYTES || !LOAD(shared.extra_lent)))
		return;
	if (writer && valid_bytes)
		write_buffer(writer, buffer, valid_bytes);
	if (offset < POOL_BYTES)
		__atomic_fetch_and(&shared.lent, ~(1ULL << offset / BUFFER_BYTES),
				   __ATOMIC_SEQ_CST);
	else if (!munmap(buffer, size))
		ADD(shared.extra_lent, -1);
}

CUptiResult activities__claim(void)
{
	return shared.cupti->ActivityRegisterTimestampCallback(read_clock)
		       ?: shared.cupti->ActivityRegisterCallbacks(on_request, on_complete);
}

CUptiResult activities__start(const struct cupti *cupti, struct writer *writer)
{
	CUptiResult result;

	STORE(shared.cupti, cupti);
	STORE(shared.writer, writer);
	STORE(shared.clock_offset_ns, system__clock_ns(CLOCK_REALTIME) - system__now_ns());
	/* The clock must be registered before any kind is enabled. */
	result = activities__claim();
	for (size_t i = 0; i < ARRAY_SIZE(kinds) && !result; i++) {
		result = cupti->ActivityEnable(kinds[i]);
		for (size_t undo = 0; result && undo < i; undo++)
			cupti->ActivityDisable(kinds[undo]);
	}
	return result;
}

void activities__add_capture_kinds(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(capture_kinds) && !shared.has_capture_kinds; i++)
		shared.cupti->ActivityEnable(capture_kinds[i]);
	shared.has_capture_kinds = true;
}

void activities__stop(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(capture_kinds) && shared.has_capture_kinds; i++)
		shared.cupti->ActivityDisable(capture_kinds[i]);
	shared.has_capture_kinds = false;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		shared.cupti->ActivityDisable(kinds[i]);
}

void activities__flush(bool forced)
{
	size_t dropped = 0;

	shared.cupti->ActivityFlushAll(forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
	if (forced)
		shared.written_off = LOAD(shared.lent);
	if (!shared.cupti->ActivityGetNumDroppedRecords(NULL, 0, &dropped))
		writer__count(shared.writer, GPU_LOST_IN_CUPTI, dropped);
	else if (forced) /* once a session */
		writer__count(shared.writer, GPU_LOST_UNKNOWN, 1);
}

bool activities__pending(void)
{
	shared.written_off &= LOAD(shared.lent);
	return LOAD(shared.lent) & ~shared.written_off || LOAD(shared.extra_lent);
}

void activities__forget(void)
{
	shared.writer = NULL;
}
