/*
 * collectives.c - each collective launches one kernel and returns. The kernel starts when its
 * stream reaches it, and ends one transfer time after the last rank's kernel has started.
 */
#include <pthread.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/macros.h"
#include "tests/simgpu/nccl/communicator.h"

#define LATENCY_NS 20000
#define BYTES_PER_NS 50

enum operation {
	ALL_REDUCE,
	ALL_GATHER,
	REDUCE_SCATTER,
	BROADCAST,
	REDUCE,
	ALL_TO_ALL,
	OPERATIONS
};

/* As in the real library, a kernel's name does not tell the type or the reduction. */
static const struct {
	const char *name, *kernel;
} operations[OPERATIONS] = {
	{ "AllReduce", "AllReduce_Sum_f32_RING_LL" },
	{ "AllGather", "AllGather_RING_LL" },
	{ "ReduceScatter", "ReduceScatter_Sum_f32_RING_LL" },
	{ "Broadcast", "Broadcast_RING_LL" },
	{ "Reduce", "Reduce_Sum_f32_RING_LL" },
	{ "AlltoAll", "SendRecv" },
};
static const uint8_t element_bytes[] = { 1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1 };
static CUfunction kernels[OPERATIONS];

struct collective {
	struct meeting *meeting;
	int rank, size;
	uint64_t sequence, transfer_ns;
};

static bool all_have_arrived(void *argument, uint64_t start_ns, uint64_t *end_ns)
{
	struct collective *collective = argument;
	struct member *members = collective->meeting->members;
	size_t slot = collective->sequence % ARRIVAL_SLOTS;
	struct arrival *own = &members[collective->rank].arrivals[slot];

	if (own->sequence != collective->sequence) {
		own->time_ns = start_ns;
		__atomic_store_n(&own->sequence, collective->sequence, __ATOMIC_RELEASE);
	}
	for (int peer = 0; peer < collective->size; peer++) {
		const struct arrival *arrival = &members[peer].arrivals[slot];

		if (__atomic_load_n(&arrival->sequence, __ATOMIC_ACQUIRE) < collective->sequence)
			return false;
		start_ns = MAX(start_ns, arrival->time_ns);
	}
	*end_ns = start_ns + collective->transfer_ns;
	free(collective);
	return true;
}

static void load_kernels(void)
{
	char plain[64], mangled[128];

	for (int i = 0; i < OPERATIONS; i++) {
		int length =
			snprintf(plain, sizeof(plain), "ncclDevKernel_%s", operations[i].kernel);

		snprintf(mangled, sizeof(mangled), "_Z%d%s24ncclDevKernelArgsStorageILm4096EE",
			 length, plain);
		cuModuleGetFunction(&kernels[i], NULL, mangled);
	}
}

static ncclResult_t enqueue(enum operation operation, size_t count, ncclDataType_t type,
			    ncclComm_t comm, cudaStream_t stream)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	CUlaunchConfig config = { 16, 1, 1, 640, 1, 1, .hStream = stream };
	struct collective *collective;
	uint64_t bytes;

	if (!comm || (size_t)type >= ARRAY_SIZE(element_bytes))
		return ncclInvalidArgument;
	collective = malloc(sizeof(*collective));
	if (!collective)
		return ncclSystemError;
	pthread_once(&once, load_kernels);
	bytes = count * element_bytes[type];
	*collective = (struct collective){ comm->meeting, comm->rank, comm->size, ++comm->sequence,
					   LATENCY_NS + bytes / BYTES_PER_NS };
	simgpu_log("\"kind\":\"collective\",\"name\":\"%s\",\"communicator\":%lu,\"rank\":%d,"
		   "\"size\":%d,\"sequence\":%lu,\"count\":%zu,\"bytes\":%lu,\"start_ns\":%lu",
		   operations[operation].name, comm->hash, comm->rank, comm->size,
		   comm->sequence - 1, count, bytes, sim__now_ns());
	simgpu_gate_next(all_have_arrived, collective);
	return cuLaunchKernelEx(&config, kernels[operation], NULL, NULL) ? ncclUnhandledCudaError
									 : ncclSuccess;
}

#define BUFFERS UNUSED const void *from, UNUSED void *to, size_t count, ncclDataType_t type
#define DEFINE_COLLECTIVE(name, operation, ...)                                                    \
	ncclResult_t name(__VA_ARGS__, ncclComm_t comm, cudaStream_t stream)                       \
	{                                                                                          \
		return enqueue(operation, count, type, comm, stream);                              \
	}                                                                                          \
	PROFILING_ALIAS(name)

DEFINE_COLLECTIVE(ncclAllReduce, ALL_REDUCE, BUFFERS, UNUSED ncclRedOp_t reduction);
DEFINE_COLLECTIVE(ncclAllGather, ALL_GATHER, BUFFERS);
DEFINE_COLLECTIVE(ncclReduceScatter, REDUCE_SCATTER, BUFFERS, UNUSED ncclRedOp_t reduction);
DEFINE_COLLECTIVE(ncclBroadcast, BROADCAST, BUFFERS, UNUSED int root);
DEFINE_COLLECTIVE(ncclReduce, REDUCE, BUFFERS, UNUSED ncclRedOp_t reduction, UNUSED int root);
DEFINE_COLLECTIVE(ncclAlltoAll, ALL_TO_ALL, BUFFERS);
