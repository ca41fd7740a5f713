/*
 * launches.c - kernels and graphs. A kernel runs for the nanoseconds in its first parameter, a
 * uint64_t, or for 5 us if it has none. entries_x86_64.c exports these functions.
 */
#include <string.h>

#include "tests/simgpu/cuda/driver.h"

#define DEFAULT_KERNEL_NS 5000
#define DEFAULT_REGISTERS 32
#define MAX_BLOCK_THREADS 1024

static __thread struct {
	bool described, pinned;
	uint64_t duration_ns;
	uint32_t registers;
	simgpu_gate gate;
	void *gate_argument;
} next;

void simgpu_describe_next(uint64_t duration_ns, uint32_t registers, bool pinned)
{
	next.described = true;
	next.duration_ns = duration_ns;
	next.registers = registers;
	next.pinned = pinned;
}

void simgpu_gate_next(simgpu_gate gate, void *argument)
{
	next.gate = gate;
	next.gate_argument = argument;
}

bool work__next_is_pinned(void)
{
	return next.pinned;
}

void work__launch(struct work *work, const struct call *call, CUstream handle, bool per_thread)
{
	if (next.described) {
		work->duration_ns = next.duration_ns;
		work->registers = next.registers;
	}
	work->gate = next.gate;
	work->gate_argument = next.gate_argument;
	memset(&next, 0, sizeof(next));
	work->correlation = call->correlation;
	truth__call(call, work, handle);
	stream__submit(stream__resolve(handle, per_thread), work);
}

void work__report(struct work work, const struct call *call, CUcontext context)
{
	const struct tracer *tracer = driver__tracer();

	work.correlation = call->correlation;
	work.device = context->device;
	work.context = context->id;
	work.start_ns = call->start_ns;
	work.end_ns = sim__now_ns();
	if (tracer)
		tracer->submitted(&work);
	if (tracer && work.ticket)
		tracer->timed(&work);
}

static CUresult launch(uint32_t id, const char *name, const void *parameters,
		       const cuLaunchKernel_params *p, bool per_thread)
{
	struct call call = { .symbol = p->f ? p->f->name : NULL };
	uint64_t threads = (uint64_t)p->blockDimX * p->blockDimY * p->blockDimZ;
	struct work work = {
		.kind = WORK_KERNEL,
		.name = call.symbol,
		.duration_ns = DEFAULT_KERNEL_NS,
		.grid = { p->gridDimX, p->gridDimY, p->gridDimZ },
		.block = { p->blockDimX, p->blockDimY, p->blockDimZ },
		.shared_bytes = p->sharedMemBytes,
		.registers = DEFAULT_REGISTERS,
	};

	if (!call__enter(&call, id, name, parameters) || !p->f)
		return call__leave(&call, CUDA_ERROR_INVALID_HANDLE);
	if (!threads || threads > MAX_BLOCK_THREADS || !p->gridDimX || !p->gridDimY || !p->gridDimZ)
		return call__leave(&call, CUDA_ERROR_INVALID_VALUE);
	if (p->kernelParams && p->kernelParams[0])
		work.duration_ns = *(const uint64_t *)p->kernelParams[0];
	work__launch(&work, &call, p->hStream, per_thread);
	return call__leave(&call, CUDA_SUCCESS);
}

static CUresult launch_ex(uint32_t id, const char *name, const cuLaunchKernelEx_params *ex,
			  bool per_thread)
{
	const CUlaunchConfig *c = ex->config ?: &(const CUlaunchConfig){ 0 };
	cuLaunchKernel_params plain = {
		ex->f,        c->gridDimX,      c->gridDimY,  c->gridDimZ,
		c->blockDimX, c->blockDimY,     c->blockDimZ, c->sharedMemBytes,
		c->hStream,   ex->kernelParams, ex->extra
	};

	return launch(id, name, ex, &plain, per_thread);
}

static CUresult launch_graph(uint32_t id, const char *name, const cuGraphLaunch_params *p,
			     bool per_thread)
{
	const struct CUgraph_st *graph = (CUgraph)p->hGraph;
	struct call call = { 0 };
	uint32_t index = 0;

	if (!call__enter(&call, id, name, p) || !graph)
		return call__leave(&call, CUDA_ERROR_INVALID_HANDLE);
	truth__call(&call, &(struct work){ 0 }, p->hStream);
	for (const struct work *node = graph->nodes; node; node = node->next) {
		struct work work = *node;

		work.correlation = call.correlation;
		work.graph = graph->id;
		work.graph_node = index++;
		stream__submit(stream__resolve(p->hStream, per_thread), &work);
	}
	return call__leave(&call, CUDA_SUCCESS);
}

#define SHAPE_PARAMETERS                                                                           \
	CUfunction f, unsigned int gx, unsigned int gy, unsigned int gz, unsigned int bx,          \
		unsigned int by, unsigned int bz, unsigned int shared, CUstream stream,            \
		void **args
#define SHAPE f, gx, gy, gz, bx, by, bz, shared, stream, args

#define DEFINE_LAUNCHES(suffix, per_thread)                                                        \
	CUresult body_cuLaunchKernel##suffix(SHAPE_PARAMETERS, void **extra)                       \
	{                                                                                          \
		cuLaunchKernel_params p = { SHAPE, extra };                                        \
		return launch(API(cuLaunchKernel##suffix), &p, &p, per_thread);                    \
	}                                                                                          \
	CUresult body_cuLaunchCooperativeKernel##suffix(SHAPE_PARAMETERS)                          \
	{                                                                                          \
		cuLaunchCooperativeKernel_params own = { SHAPE };                                  \
		cuLaunchKernel_params p = { SHAPE, NULL };                                         \
		return launch(API(cuLaunchCooperativeKernel##suffix), &own, &p, per_thread);       \
	}                                                                                          \
	CUresult body_cuLaunchKernelEx##suffix(const CUlaunchConfig *config, CUfunction f,         \
					       void **args, void **extra)                          \
	{                                                                                          \
		cuLaunchKernelEx_params p = { config, f, args, extra };                            \
		return launch_ex(API(cuLaunchKernelEx##suffix), &p, per_thread);                   \
	}                                                                                          \
	CUresult body_cuGraphLaunch##suffix(CUgraphExec graph, CUstream stream)                    \
	{                                                                                          \
		cuGraphLaunch_params p = { graph, stream };                                        \
		return launch_graph(API(cuGraphLaunch##suffix), &p, per_thread);                   \
	}

DEFINE_LAUNCHES(, false)
DEFINE_LAUNCHES(_ptsz, true)

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode)
{
	static uint32_t graphs;
	CUstream stream = stream__resolve(handle, false);

	(void)mode;
	if (stream->capture)
		return CUDA_ERROR_ILLEGAL_STATE;
	stream->capture = calloc(1, sizeof(*stream->capture));
	if (!stream->capture)
		return CUDA_ERROR_OUT_OF_MEMORY;
	stream->capture->id = __atomic_add_fetch(&graphs, 1, __ATOMIC_RELAXED);
	return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph)
{
	CUstream stream = stream__resolve(handle, false);

	*graph = stream->capture;
	stream->capture = NULL;
	return *graph ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
				     unsigned long long flags)
{
	(void)flags;
	*executable = (CUgraphExec)graph;
	return CUDA_SUCCESS;
}
