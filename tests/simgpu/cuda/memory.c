/* memory.c - allocations, copies and memsets. They take time and move no bytes. */
#include <pthread.h>
#include <utlist.h>

#include "tests/simgpu/cuda/driver.h"

#define SETUP_NS 1000
#define HOST_BYTES_PER_NS 10
#define DEVICE_BYTES_PER_NS 500

struct transfer {
	CUpti_ActivityMemcpyKind direction; /* UNKNOWN for a memset */
	size_t bytes;
	CUstream stream;
	bool per_thread, blocking;
};

static CUresult transfer(uint32_t id, const char *name, const void *parameters, struct transfer t)
{
	bool from_host = t.direction == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
	bool to_host = t.direction == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
	uint8_t host = work__next_is_pinned() ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED
					      : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
	struct call call = { 0 };
	struct work work = {
		.kind = t.direction ? WORK_COPY : WORK_MEMSET,
		.bytes = t.bytes,
		.duration_ns = SETUP_NS + t.bytes / (from_host || to_host ? HOST_BYTES_PER_NS
									  : DEVICE_BYTES_PER_NS),
		.copy_kind = t.direction,
		.source_kind = from_host ? host : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
		.destination_kind = to_host ? host : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
	};

	if (call__enter(&call, id, name, parameters)) {
		work__launch(&work, &call, t.stream, t.per_thread);
		if (t.blocking)
			stream__wait(stream__resolve(t.stream, t.per_thread));
	}
	return call__leave(&call, CUDA_SUCCESS);
}

#define DEFINE_COPY(name, kind, To, From, own_stream)                                              \
	CUresult name(To to, From from, size_t bytes)                                              \
	{                                                                                          \
		name##_params p = { to, from, bytes };                                             \
		struct transfer t = { CUPTI_ACTIVITY_MEMCPY_KIND_##kind, bytes, NULL, own_stream,  \
				      true };                                                      \
		return transfer(API(name), &p, t);                                                 \
	}
#define DEFINE_ASYNC(name, kind, To, From, unit, own_stream)                                       \
	CUresult name(To to, From from, size_t count, CUstream stream)                             \
	{                                                                                          \
		name##_params p = { to, from, count, stream };                                     \
		struct transfer t = { CUPTI_ACTIVITY_MEMCPY_KIND_##kind, count * (unit), stream,   \
				      own_stream, false };                                         \
		return transfer(API(name), &p, t);                                                 \
	}
#define DEFINE_COPIES(direction, kind, To, From)                                                   \
	DEFINE_COPY(cuMemcpy##direction##_v2, kind, To, From, false)                               \
	DEFINE_COPY(cuMemcpy##direction##_v2_ptds, kind, To, From, true)                           \
	DEFINE_ASYNC(cuMemcpy##direction##Async_v2, kind, To, From, 1, false)                      \
	DEFINE_ASYNC(cuMemcpy##direction##Async_v2_ptsz, kind, To, From, 1, true)

DEFINE_COPIES(HtoD, HTOD, CUdeviceptr, const void *)
DEFINE_COPIES(DtoH, DTOH, void *, CUdeviceptr)
DEFINE_COPIES(DtoD, DTOD, CUdeviceptr, CUdeviceptr)
DEFINE_ASYNC(cuMemsetD8Async, UNKNOWN, CUdeviceptr, unsigned char, 1, false)
DEFINE_ASYNC(cuMemsetD8Async_ptsz, UNKNOWN, CUdeviceptr, unsigned char, 1, true)
DEFINE_ASYNC(cuMemsetD32Async, UNKNOWN, CUdeviceptr, unsigned int, 4, false)
DEFINE_ASYNC(cuMemsetD32Async_ptsz, UNKNOWN, CUdeviceptr, unsigned int, 4, true)

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
			   CUcontext from_context, size_t bytes, CUstream stream)
{
	cuMemcpyPeerAsync_params p = { to, to_context, from, from_context, bytes, stream };
	struct transfer t = { CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, bytes, stream, false, false };

	return transfer(API(cuMemcpyPeerAsync), &p, t);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct work *allocations;

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t bytes)
{
	static CUdeviceptr top = 0x7000000000;
	cuMemAlloc_v2_params parameters = { pointer, bytes };
	struct call call = { 0 };
	struct work *work;

	if (!call__enter(&call, API(cuMemAlloc_v2), &parameters))
		return call__leave(&call, CUDA_SUCCESS);
	work = malloc(sizeof(*work));
	if (!work)
		return call__leave(&call, CUDA_ERROR_OUT_OF_MEMORY);
	*pointer = __atomic_fetch_add(&top, (bytes + 511) & ~511ULL, __ATOMIC_RELAXED);
	*work = (struct work){ .kind = WORK_MEMORY,
			       .operation = CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION,
			       .address = *pointer,
			       .bytes = bytes };
	work__report(*work, &call, driver__context());
	pthread_mutex_lock(&lock);
	LL_PREPEND(allocations, work);
	pthread_mutex_unlock(&lock);
	return call__leave(&call, CUDA_SUCCESS);
}

static struct work *take_allocation(CUdeviceptr pointer)
{
	struct work *work;

	pthread_mutex_lock(&lock);
	LL_SEARCH_SCALAR(allocations, work, address, pointer);
	if (work)
		LL_DELETE(allocations, work);
	pthread_mutex_unlock(&lock);
	return work;
}

/* Freeing waits for the device, as it does on a real one. */
CUresult cuMemFree(CUdeviceptr pointer)
{
	cuMemFree_v2_params parameters = { pointer };
	struct call call = { 0 };
	struct work *work;

	if (!call__enter(&call, API(cuMemFree_v2), &parameters))
		return call__leave(&call, CUDA_SUCCESS);
	streams__wait(driver__context());
	work = take_allocation(pointer);
	if (work) {
		work->operation = CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE;
		work__report(*work, &call, driver__context());
	}
	free(work);
	return call__leave(&call, CUDA_SUCCESS);
}
