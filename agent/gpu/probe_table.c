#include "agent/gpu/probe_table.h"

#include <string.h>

#include "agent/inject/gpu_ring.h"
#include "common/macros.h"

/* By name, not by exports: a GPU-sharing shim exports the driver's functions too, and calls them.
 */
static const char *const file_prefixes[] = {
	[PROBE_DRIVER] = "libcuda.so",
	[PROBE_INJECTED] = "liblockstep.so",
};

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
