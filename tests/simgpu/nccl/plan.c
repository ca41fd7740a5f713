/*
 * plan.c - the kernel of one or more tasks. It starts when its stream reaches it, and ends one
 * transfer time after the kernels of all the ranks that it needs have started.
 */
#include <pthread.h>
#include <stdio.h>

#include "common/macros.h"
#include "tests/simgpu/nccl/task.h"

#define LATENCY_NS 20000
#define BYTES_PER_NS 50

const char *const operation_names[OPERATIONS] = {
	"AllReduce", "AllGather", "ReduceScatter", "Broadcast",
	"Reduce",    "AlltoAll",  "Send",          "Recv",
};
/* As in the real library, a kernel's name does not tell the type or the reduction. */
static const char *const kernel_names[OPERATIONS] = {
	"AllReduce_Sum_f32_RING_LL",
	"AllGather_RING_LL",
	"ReduceScatter_Sum_f32_RING_LL",
	"Broadcast_RING_LL",
	"Reduce_Sum_f32_RING_LL",
	"SendRecv",
	"SendRecv",
	"SendRecv",
};
static const uint8_t element_bytes[ncclNumTypes] = { 1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1 };
static CUfunction kernels[OPERATIONS];

/* The nth send to a peer meets its nth receive. */
struct exchange {
	int peer;
	bool sends;
	uint32_t number;
};

struct plan {
	struct meeting *meeting;
	int rank, size;
	uint64_t sequence;  /* of its last collective; 0 without one */
	uint32_t operation; /* of that collective */
	uint64_t transfer_ns;
	bool announced;
	size_t exchange_count;
	struct exchange exchanges[];
};

static void announce(struct plan *plan, uint64_t start_ns)
{
	struct member *self = &plan->meeting->members[plan->rank];
	struct arrival *arrival = &self->arrivals[plan->sequence % ARRIVAL_SLOTS];

	if (plan->sequence) {
		arrival->time_ns = start_ns;
		arrival->operation = plan->operation;
		__atomic_store_n(&arrival->sequence, plan->sequence, __ATOMIC_RELEASE);
	}
	for (size_t i = 0; i < plan->exchange_count; i++) {
		const struct exchange *exchange = &plan->exchanges[i];

		arrival = &self->exchanges[exchange->peer][exchange->sends];
		arrival->time_ns = start_ns;
		__atomic_store_n(&arrival->sequence, exchange->number, __ATOMIC_RELEASE);
	}
	plan->announced = true;
}

static bool has_come(const struct arrival *arrival, uint64_t sequence, uint64_t *latest_ns)
{
	if (__atomic_load_n(&arrival->sequence, __ATOMIC_ACQUIRE) < sequence)
		return false;
	*latest_ns = MAX(*latest_ns, arrival->time_ns);
	return true;
}

static bool all_have_arrived(void *argument, uint64_t start_ns, uint64_t *end_ns)
{
	struct plan *plan = argument;
	const struct member *members = plan->meeting->members;

	if (!plan->announced)
		announce(plan, start_ns);
	for (int peer = 0; plan->sequence && peer < plan->size; peer++) {
		const struct arrival *arrival =
			&members[peer].arrivals[plan->sequence % ARRIVAL_SLOTS];

		/* Ranks that call different operations wait for ever. */
		if (!has_come(arrival, plan->sequence, &start_ns) ||
		    (arrival->sequence == plan->sequence && arrival->operation != plan->operation))
			return false;
	}
	for (size_t i = 0; i < plan->exchange_count; i++) {
		const struct exchange *exchange = &plan->exchanges[i];

		if (!has_come(&members[exchange->peer].exchanges[plan->rank][!exchange->sends],
			      exchange->number, &start_ns))
			return false;
	}
	*end_ns = start_ns + plan->transfer_ns;
	free(plan);
	return true;
}

static void load_kernels(void)
{
	char plain[64], mangled[128];

	for (int i = 0; i < OPERATIONS; i++) {
		int length = snprintf(plain, sizeof(plain), "ncclDevKernel_%s", kernel_names[i]);

		snprintf(mangled, sizeof(mangled), "_Z%d%s24ncclDevKernelArgsStorageILm4096EE",
			 length, plain);
		cuModuleGetFunction(&kernels[i], NULL, mangled);
	}
}

static void add_task(struct plan *plan, const struct task *task)
{
	uint64_t bytes = task->count * element_bytes[task->type];
	bool sends = task->operation == SEND;
	ncclComm_t comm = task->comm;
	int64_t sequence = -1;

	if (task->operation >= SEND) {
		plan->exchanges[plan->exchange_count++] =
			(struct exchange){ task->peer, sends,
					   ++comm->exchanges[task->peer][sends] };
	} else {
		sequence = (int64_t)comm->sequence++;
		plan->sequence = comm->sequence;
		plan->operation = task->operation;
	}
	plan->transfer_ns += bytes / BYTES_PER_NS;
	simgpu_log("\"kind\":\"collective\",\"name\":\"%s\",\"communicator\":%lu,\"rank\":%d,"
		   "\"size\":%d,\"sequence\":%ld,\"count\":%zu,\"bytes\":%lu,\"start_ns\":%lu",
		   operation_names[task->operation], comm->hash, comm->rank, comm->size, sequence,
		   task->count, bytes, sim__now_ns());
}

ncclResult_t plan__launch(const struct task *tasks, size_t count)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	CUlaunchConfig config = { 16, 1, 1, 640, 1, 1, .hStream = tasks->stream };
	struct plan *plan = malloc(sizeof(*plan) + count * sizeof(*plan->exchanges));
	ncclComm_t comm = tasks->comm;

	if (!plan)
		return ncclSystemError;
	pthread_once(&once, load_kernels);
	*plan = (struct plan){ comm->meeting, comm->rank, comm->size, .transfer_ns = LATENCY_NS };
	for (size_t i = 0; i < count; i++)
		add_task(plan, &tasks[i]);
	simgpu_gate_next(all_have_arrived, plan);
	profiler__report_launch(tasks);
	if (cuLaunchKernelEx(&config, kernels[tasks->operation], NULL, NULL))
		return ncclUnhandledCudaError;
	profiler__report_plan(tasks, count);
	return ncclSuccess;
}
