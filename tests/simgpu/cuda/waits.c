/* waits.c - events, and the calls that block until the device has caught up. */
#include "tests/simgpu/cuda/driver.h"

#define NO_STREAM CUPTI_SYNCHRONIZATION_INVALID_VALUE

/* One cuEventRecord. Those who wait for it keep it when the event is recorded again. */
struct occurrence {
	uint64_t time_ns;
};

struct CUevent_st {
	struct occurrence *latest;
};

static void report(const struct call *call, CUpti_ActivitySynchronizationType type,
		   CUcontext context, uint32_t stream)
{
	if (!call->result)
		work__report(
			(struct work){ .kind = WORK_SYNC, .operation = type, .stream = stream },
			call, context);
}

static CUresult synchronize_stream(uint32_t id, const char *name, CUstream stream, bool per_thread)
{
	cuStreamSynchronize_params parameters = { stream };
	struct call call = { 0 };

	if (call__enter(&call, id, name, &parameters))
		stream__wait(stream__resolve(stream, per_thread));
	if (!call.result)
		report(&call, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE,
		       stream__resolve(stream, per_thread)->context,
		       stream__resolve(stream, per_thread)->id);
	return call__leave(&call, CUDA_SUCCESS);
}

CUresult cuStreamSynchronize(CUstream stream)
{
	return synchronize_stream(API(cuStreamSynchronize), stream, false);
}

CUresult cuStreamSynchronize_ptsz(CUstream stream)
{
	return synchronize_stream(API(cuStreamSynchronize_ptsz), stream, true);
}

CUresult cuCtxSynchronize(void)
{
	struct call call = { 0 };

	if (call__enter(&call, API(cuCtxSynchronize), NULL))
		streams__wait(driver__context());
	report(&call, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE, driver__context(),
	       NO_STREAM);
	return call__leave(&call, CUDA_SUCCESS);
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
	cuCtxSynchronize_v2_params parameters = { context };
	struct call call = { 0 };

	if (call__enter(&call, API(cuCtxSynchronize_v2), &parameters))
		streams__wait(context ?: driver__context());
	report(&call, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE,
	       context ?: driver__context(), NO_STREAM);
	return call__leave(&call, CUDA_SUCCESS);
}

CUresult cuEventCreate(CUevent *event, unsigned int flags)
{
	(void)flags;
	*event = calloc(1, sizeof(**event));
	return *event ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static bool occur(void *argument, uint64_t start_ns, uint64_t *end_ns)
{
	struct occurrence *occurrence = argument;

	occurrence->time_ns = *end_ns = start_ns;
	return true;
}

static bool has_occurred(void *argument, uint64_t start_ns, uint64_t *end_ns)
{
	const struct occurrence *occurrence = argument;

	*end_ns = occurrence->time_ns > start_ns ? occurrence->time_ns : start_ns;
	return occurrence->time_ns;
}

static void submit_marker(CUstream stream, simgpu_gate gate, struct occurrence *occurrence)
{
	struct work work = { .kind = WORK_MARKER, .gate = gate, .gate_argument = occurrence };

	if (occurrence)
		stream__submit(stream__resolve(stream, false), &work);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	event->latest = calloc(1, sizeof(*event->latest));
	submit_marker(stream, occur, event->latest);
	return event->latest ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned int flags)
{
	(void)flags;
	submit_marker(stream, has_occurred, event->latest);
	return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event)
{
	static __thread CUstream waiter;
	cuEventSynchronize_params parameters = { event };
	struct call call = { 0 };

	if (call__enter(&call, API(cuEventSynchronize), &parameters)) {
		waiter = waiter ?: stream__new(driver__context());
		submit_marker(waiter, has_occurred, event->latest);
		stream__wait(waiter);
	}
	report(&call, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE, driver__context(),
	       NO_STREAM);
	return call__leave(&call, CUDA_SUCCESS);
}
