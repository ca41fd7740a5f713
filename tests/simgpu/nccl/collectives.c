/* collectives.c - the calls and their groups. A group launches one kernel for each communicator. */
#include "common/macros.h"
#include "tests/simgpu/nccl/task.h"

#define MAX_TASKS 256

static __thread struct task tasks[MAX_TASKS];
static __thread size_t task_count;
static __thread int group_depth;

static ncclResult_t launch_tasks(void)
{
	ncclResult_t result = ncclSuccess;

	while (task_count) {
		struct task chosen[MAX_TASKS];
		ncclComm_t comm = tasks[0].comm;
		size_t taken = 0, left = 0;

		for (size_t i = 0; i < task_count; i++)
			*(tasks[i].comm == comm ? &chosen[taken++] : &tasks[left++]) = tasks[i];
		task_count = left;
		result = plan__launch(chosen, taken) ?: result;
	}
	return result;
}

static ncclResult_t enqueue(struct task task)
{
	if (!task.comm || task.type >= ncclNumTypes || task.peer < 0 ||
	    task.peer >= task.comm->size)
		return ncclInvalidArgument;
	if (task_count == MAX_TASKS)
		return ncclInvalidUsage;
	profiler__report_call(&task);
	tasks[task_count++] = task;
	return group_depth ? ncclSuccess : launch_tasks();
}

ncclResult_t ncclGroupStart(void)
{
	group_depth++;
	return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
	if (!group_depth)
		return ncclInvalidUsage;
	return --group_depth ? ncclSuccess : launch_tasks();
}

PROFILING_ALIAS(ncclGroupStart);
PROFILING_ALIAS(ncclGroupEnd);

#define ELEMENTS size_t count, ncclDataType_t type
#define BUFFERS UNUSED const void *from, UNUSED void *to, ELEMENTS
#define DEFINE_CALL(name, operation, peer, ...)                                                    \
	ncclResult_t name(__VA_ARGS__, ncclComm_t comm, cudaStream_t stream)                       \
	{                                                                                          \
		return enqueue((struct task){ comm, stream, operation, type, count, peer, NULL }); \
	}                                                                                          \
	PROFILING_ALIAS(name)

DEFINE_CALL(ncclAllReduce, ALL_REDUCE, 0, BUFFERS, UNUSED ncclRedOp_t reduction);
DEFINE_CALL(ncclAllGather, ALL_GATHER, 0, BUFFERS);
DEFINE_CALL(ncclReduceScatter, REDUCE_SCATTER, 0, BUFFERS, UNUSED ncclRedOp_t reduction);
DEFINE_CALL(ncclBroadcast, BROADCAST, root, BUFFERS, int root);
DEFINE_CALL(ncclReduce, REDUCE, root, BUFFERS, UNUSED ncclRedOp_t reduction, int root);
DEFINE_CALL(ncclAlltoAll, ALL_TO_ALL, 0, BUFFERS);
DEFINE_CALL(ncclSend, SEND, peer, UNUSED const void *from, ELEMENTS, int peer);
DEFINE_CALL(ncclRecv, RECEIVE, peer, UNUSED void *to, ELEMENTS, int peer);
