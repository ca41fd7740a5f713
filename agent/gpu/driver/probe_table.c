#include "agent/gpu/driver/probe_table.h"

#include <string.h>

#include "agent/inject/gpu_ring.h"
#include "common/macros.h"

/* By name, not by exports: a GPU-sharing shim exports the driver's functions too, and calls them.
 */
static const char *const file_prefixes[] = {
	[PROBE_DRIVER] = "libcuda.so",
	[PROBE_INJECTED] = "liblockstep.so",
};

#define TWINS(name, suffix, shape)                                                                 \
	{ name, PROBE_RARE_SYNC, shape },                                                          \
	{                                                                                          \
		name suffix, PROBE_RARE_SYNC, shape                                                \
	}

/* The busiest come first: perf uprobes are removed one by one, in this order. */
const struct probe_row probe_table[] = {
	{ "cuLaunchKernel", PROBE_DRIVER, SHAPE_KERNEL },
	{ "cuLaunchKernelEx", PROBE_DRIVER, SHAPE_KERNEL_CONFIG },
	{ "cuLaunchKernel_ptsz", PROBE_DRIVER, SHAPE_KERNEL },
	{ "cuLaunchKernelEx_ptsz", PROBE_DRIVER, SHAPE_KERNEL_CONFIG },
	{ "cuGraphLaunch", PROBE_DRIVER, SHAPE_GRAPH },
	{ "cuGraphLaunch_ptsz", PROBE_DRIVER, SHAPE_GRAPH },
	{ "cuLaunchCooperativeKernel", PROBE_DRIVER, SHAPE_KERNEL },
	{ "cuLaunchCooperativeKernel_ptsz", PROBE_DRIVER, SHAPE_KERNEL },
	{ GPU_PROBE_SYMBOL, PROBE_INJECTED, SHAPE_CORRELATION },

	{ "cuStreamSynchronize", PROBE_SYNC, SHAPE_SYNC },
	{ "cuEventSynchronize", PROBE_SYNC, SHAPE_SYNC },
	{ "cuCtxSynchronize", PROBE_SYNC, SHAPE_SYNC },
	{ "cuCtxSynchronize_v2", PROBE_SYNC, SHAPE_SYNC },
	{ "cuMemcpyDtoHAsync_v2", PROBE_SYNC, SHAPE_COPY },
	{ "cuMemcpyHtoDAsync_v2", PROBE_SYNC, SHAPE_COPY },
	{ "cuMemcpyDtoH_v2", PROBE_SYNC, SHAPE_COPY },
	{ "cuMemcpyHtoD_v2", PROBE_SYNC, SHAPE_COPY },
	/* Perf uprobes stop here, after PROBE_MAX_PERF_POINTS. */
	{ "cuMemcpyAsync", PROBE_SYNC, SHAPE_COPY },
	{ "cuMemcpyDtoDAsync_v2", PROBE_SYNC, SHAPE_COPY },
	{ "cuStreamSynchronize_ptsz", PROBE_RARE_SYNC, SHAPE_SYNC },
	{ "cuMemcpyDtoHAsync_v2_ptsz", PROBE_RARE_SYNC, SHAPE_COPY },
	{ "cuMemcpyHtoDAsync_v2_ptsz", PROBE_RARE_SYNC, SHAPE_COPY },
	{ "cuMemcpyDtoH_v2_ptds", PROBE_RARE_SYNC, SHAPE_COPY },
	{ "cuMemcpyHtoD_v2_ptds", PROBE_RARE_SYNC, SHAPE_COPY },
	TWINS("cuMemcpy", "_ptds", SHAPE_COPY),
	TWINS("cuMemcpyDtoD_v2", "_ptds", SHAPE_COPY),
	TWINS("cuMemcpyPeer", "_ptds", SHAPE_SYNC),
	TWINS("cuMemcpy2D_v2", "_ptds", SHAPE_SYNC),
	TWINS("cuMemcpy2DUnaligned_v2", "_ptds", SHAPE_SYNC),
	TWINS("cuMemcpy3D_v2", "_ptds", SHAPE_SYNC),
	TWINS("cuMemcpy3DPeer", "_ptds", SHAPE_SYNC),
	{ "cuMemcpyAsync_ptsz", PROBE_RARE_SYNC, SHAPE_COPY },
	{ "cuMemcpyDtoDAsync_v2_ptsz", PROBE_RARE_SYNC, SHAPE_COPY },
	TWINS("cuMemcpyPeerAsync", "_ptsz", SHAPE_SYNC),
	TWINS("cuMemcpy2DAsync_v2", "_ptsz", SHAPE_SYNC),
	TWINS("cuMemcpy3DAsync_v2", "_ptsz", SHAPE_SYNC),
	TWINS("cuMemcpy3DPeerAsync", "_ptsz", SHAPE_SYNC),
	TWINS("cuMemcpyBatchAsync", "_ptsz", SHAPE_SYNC),
	TWINS("cuMemcpyBatchAsync_v2", "_ptsz", SHAPE_SYNC),
};
const size_t probe_table_rows = ARRAY_SIZE(probe_table);

_Static_assert(ARRAY_SIZE(probe_table) <= 128, "a cookie has 7 bits for the row");

enum probe_library probe_table__library(const char *file_name)
{
	for (size_t i = 0; i < ARRAY_SIZE(file_prefixes); i++) {
		if (!strncmp(file_name, file_prefixes[i], strlen(file_prefixes[i])))
			return i;
	}
	return PROBE_NO_LIBRARY;
}

bool probe_library__blocks(enum probe_library library)
{
	return library == PROBE_SYNC || library == PROBE_RARE_SYNC;
}
