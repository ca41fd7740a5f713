#include "agent/inject/calls.h"

#include <stddef.h>

#include "common/macros.h"

enum layout {
	LAYOUT_NONE, /* a call that is not traced */
	LAYOUT_NO_STREAM,
	LAYOUT_STREAM,
	LAYOUT_SHAPE, /* starts like cuLaunchKernel_params */
	LAYOUT_CONFIG,
};

struct call {
	uint8_t layout;
	uint8_t kind; /* enum gpu_call */
	uint8_t stream_offset;
};

/* clang-format off */
#define ID(name) CUPTI_DRIVER_TRACE_CBID_##name
#define TWINS(name, twin, ...) [ID(name)] = { __VA_ARGS__ }, [ID(name##twin)] = { __VA_ARGS__ }
#define PLAIN(name, kind) [ID(name)] = { LAYOUT_NO_STREAM, GPU_CALL_##kind, 0 }
#define BLOCKING(name, kind) TWINS(name, _ptds, LAYOUT_NO_STREAM, GPU_CALL_##kind, 0)
#define QUEUED(name, kind) \
	TWINS(name, _ptsz, LAYOUT_STREAM, GPU_CALL_##kind, offsetof(name##_params, hStream))

/* By callback id. The runtime's calls all arrive here too, under the runtime's correlation. */
static const struct call calls[] = {
	TWINS(cuLaunchKernel, _ptsz, LAYOUT_SHAPE, GPU_CALL_KERNEL, 0),
	TWINS(cuLaunchCooperativeKernel, _ptsz, LAYOUT_SHAPE, GPU_CALL_KERNEL, 0),
	TWINS(cuLaunchKernelEx, _ptsz, LAYOUT_CONFIG, GPU_CALL_KERNEL, 0),
	[ID(cuLaunch)] = { LAYOUT_NO_STREAM, GPU_CALL_KERNEL, 0 },
	[ID(cuLaunchGrid)] = { LAYOUT_NO_STREAM, GPU_CALL_KERNEL, 0 },
	[ID(cuLaunchGridAsync)] = { LAYOUT_NO_STREAM, GPU_CALL_KERNEL, 0 },
	[ID(cuLaunchCooperativeKernelMultiDevice)] = { LAYOUT_NO_STREAM, GPU_CALL_KERNEL, 0 },
	QUEUED(cuGraphLaunch, GRAPH),

	BLOCKING(cuMemcpy, COPY),		QUEUED(cuMemcpyAsync, COPY),
	BLOCKING(cuMemcpyHtoD_v2, COPY),	QUEUED(cuMemcpyHtoDAsync_v2, COPY),
	BLOCKING(cuMemcpyDtoH_v2, COPY),	QUEUED(cuMemcpyDtoHAsync_v2, COPY),
	BLOCKING(cuMemcpyDtoD_v2, COPY),	QUEUED(cuMemcpyDtoDAsync_v2, COPY),
	BLOCKING(cuMemcpyHtoA_v2, COPY),	QUEUED(cuMemcpyHtoAAsync_v2, COPY),
	BLOCKING(cuMemcpyAtoH_v2, COPY),	QUEUED(cuMemcpyAtoHAsync_v2, COPY),
	BLOCKING(cuMemcpy2D_v2, COPY),		QUEUED(cuMemcpy2DAsync_v2, COPY),
	BLOCKING(cuMemcpy3D_v2, COPY),		QUEUED(cuMemcpy3DAsync_v2, COPY),
	BLOCKING(cuMemcpyPeer, COPY),		QUEUED(cuMemcpyPeerAsync, COPY),
	BLOCKING(cuMemcpy3DPeer, COPY),		QUEUED(cuMemcpy3DPeerAsync, COPY),
	BLOCKING(cuMemcpyDtoA_v2, COPY),	BLOCKING(cuMemcpyAtoD_v2, COPY),
	BLOCKING(cuMemcpyAtoA_v2, COPY),	BLOCKING(cuMemcpy2DUnaligned_v2, COPY),
#if CUDA_VERSION >= 13000
	QUEUED(cuMemcpyBatchAsync_v2, COPY),	QUEUED(cuMemcpy3DBatchAsync_v2, COPY),
#endif

	BLOCKING(cuMemsetD8_v2, MEMSET),	QUEUED(cuMemsetD8Async, MEMSET),
	BLOCKING(cuMemsetD16_v2, MEMSET),	QUEUED(cuMemsetD16Async, MEMSET),
	BLOCKING(cuMemsetD32_v2, MEMSET),	QUEUED(cuMemsetD32Async, MEMSET),
	BLOCKING(cuMemsetD2D8_v2, MEMSET),	QUEUED(cuMemsetD2D8Async, MEMSET),
	BLOCKING(cuMemsetD2D16_v2, MEMSET),	QUEUED(cuMemsetD2D16Async, MEMSET),
	BLOCKING(cuMemsetD2D32_v2, MEMSET),	QUEUED(cuMemsetD2D32Async, MEMSET),

	PLAIN(cuMemAlloc_v2, MEMORY),		QUEUED(cuMemAllocAsync, MEMORY),
	PLAIN(cuMemAllocPitch_v2, MEMORY),	QUEUED(cuMemAllocFromPoolAsync, MEMORY),
	PLAIN(cuMemAllocManaged, MEMORY),	PLAIN(cuMemCreate, MEMORY),
	PLAIN(cuMemFree_v2, MEMORY),		QUEUED(cuMemFreeAsync, MEMORY),
	PLAIN(cuMemRelease, MEMORY),		PLAIN(cuMemHostAlloc, MEMORY),
	PLAIN(cuMemAllocHost_v2, MEMORY),	PLAIN(cuMemFreeHost, MEMORY),
};
/* clang-format on */

_Static_assert(offsetof(cuLaunchCooperativeKernel_params, hStream) ==
		       offsetof(cuLaunchKernel_params, hStream),
	       "both are read as LAYOUT_SHAPE");

CUptiResult calls__enable(const struct cupti *cupti, CUpti_SubscriberHandle subscriber)
{
	for (CUpti_CallbackId id = 0; id < ARRAY_SIZE(calls); id++) {
		CUptiResult result;

		if (calls[id].layout == LAYOUT_NONE)
			continue;
		result = cupti->EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
		if (result && id == ID(cuLaunchKernel))
			return result;
	}
	return CUPTI_SUCCESS;
}

/* The two structs that hold a shape name its fields alike. */
#define COPY_SHAPE(launch, from)                                                                   \
	do {                                                                                       \
		(launch)->grid[0] = (from)->gridDimX;                                              \
		(launch)->grid[1] = (from)->gridDimY;                                              \
		(launch)->grid[2] = (from)->gridDimZ;                                              \
		(launch)->block[0] = (from)->blockDimX;                                            \
		(launch)->block[1] = (from)->blockDimY;                                            \
		(launch)->block[2] = (from)->blockDimZ;                                            \
		(launch)->shared_bytes = (from)->sharedMemBytes;                                   \
		(launch)->stream = (uintptr_t)(from)->hStream;                                     \
	} while (0)

void calls__describe(CUpti_CallbackId id, const void *parameters, struct gpu_launch *launch)
{
	const cuLaunchKernelEx_params *extended = parameters;
	const cuLaunchKernel_params *plain = parameters;

	if (id >= ARRAY_SIZE(calls) || !parameters)
		return;
	launch->call = calls[id].kind;
	if (calls[id].layout == LAYOUT_SHAPE)
		COPY_SHAPE(launch, plain);
	else if (calls[id].layout == LAYOUT_CONFIG && extended->config)
		COPY_SHAPE(launch, extended->config);
	else if (calls[id].layout == LAYOUT_STREAM)
		memcpy(&launch->stream, (const char *)parameters + calls[id].stream_offset,
		       sizeof(CUstream));
}
