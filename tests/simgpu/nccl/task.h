/* task.h - one call of the simulated libnccl, from the API to its kernel and to the profiler. */
#ifndef LOCKSTEP_SIMGPU_TASK_H
#define LOCKSTEP_SIMGPU_TASK_H

#include "tests/simgpu/nccl/communicator.h"

struct task {
	ncclComm_t comm;
	cudaStream_t stream;
	enum operation operation;
	ncclDataType_t type;
	size_t count;
	int peer; /* or root */
	void *api_handle;
};

extern const char *const operation_names[OPERATIONS];

/* Launches one kernel for tasks of one communicator. */
ncclResult_t plan__launch(const struct task *tasks, size_t count);

/* These follow the real order of events, and do nothing without NCCL_PROFILER_PLUGIN. */
void profiler__start(ncclComm_t comm);
void profiler__end(ncclComm_t comm);
void profiler__report_call(struct task *task);
void profiler__report_launch(const struct task *first);
void profiler__report_plan(const struct task *tasks, size_t count);

#endif
