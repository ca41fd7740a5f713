/*
 * launch_threads.c - threads launch kernels, mark steps, make NVTX ranges and call NCCL, until
 * standard input closes.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <nccl.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/inject/lockstep.h"
#include "common/macros.h"

#define BURST 3

static atomic_bool stopping;

static void *launch(void *unused)
{
	CUfunction function;
	CUstream stream;

	if (cuModuleGetFunction(&function, NULL, "threaded") || cuStreamCreate(&stream, 0))
		abort();
	while (!stopping) {
		for (int i = 0; i < BURST; i++) {
			if (cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, NULL, NULL))
				abort();
		}
		cuStreamSynchronize(stream);
		usleep(3000);
	}
	return unused;
}

/* On threads of their own, since the marks' lock would hide races between the launchers. */
static void *mark(void *library)
{
	__typeof__(lockstep_action_start) *start = dlsym(library, "lockstep_action_start");
	__typeof__(lockstep_action_stop) *stop = dlsym(library, "lockstep_action_stop");
	__typeof__(lockstep_step) *step = dlsym(library, "lockstep_step");

	while (!stopping) {
		if (stop(start("threaded")))
			abort();
		step();
		usleep(3000);
	}
	return NULL;
}

static void *make_ranges(void *unused)
{
	nvtxDomainHandle_t domain = nvtxDomainCreateA("shared");
	const nvtxEventAttributes_t event = {
		.version = NVTX_VERSION,
		.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
		.messageType = NVTX_MESSAGE_TYPE_REGISTERED,
		.message.registered = nvtxDomainRegisterStringA(domain, "registered"),
	};
	static _Atomic nvtxRangeId_t handed_over;

	while (!stopping) {
		nvtxRangeId_t range = atomic_exchange_explicit(
			&handed_over, nvtxRangeStartA("handed over"), memory_order_relaxed);

		/* Without the library, NVTX keeps no depths. */
		if (nvtxDomainRangePushEx(domain, &event) || nvtxDomainRangePop(domain))
			abort();
		if (range)
			nvtxRangeEnd(range);
		usleep(3000);
	}
	return unused;
}

static void *reduce(void *unused)
{
	ncclComm_t communicator;
	ncclUniqueId id;
	CUstream stream;

	if (ncclGetUniqueId(&id) || ncclCommInitRank(&communicator, 1, id, 0) ||
	    cuStreamCreate(&stream, 0))
		abort();
	while (!stopping) {
		if (ncclAllReduce(NULL, NULL, 1, ncclFloat, ncclSum, communicator,
				  (cudaStream_t)stream))
			abort();
		cuStreamSynchronize(stream);
		usleep(3000);
	}
	ncclCommDestroy(communicator);
	return unused;
}

int main(void)
{
	void *(*const jobs[])(void *) = { launch, launch,      launch,      launch, mark,
					  mark,   make_ranges, make_ranges, reduce, reduce };
	pthread_t threads[ARRAY_SIZE(jobs)];
	void *library;

	if (cuInit(0))
		return 1;
	library = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW | RTLD_NOLOAD);
	if (!library)
		return 1;
	nvtxInitialize(NULL); /* its header does this with plain loads and stores */
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
		if (pthread_create(&threads[i], NULL, jobs[i], library))
			return 1;
	}
	while (getchar() != EOF)
		continue;
	stopping = true;
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
		pthread_join(threads[i], NULL);
	return 0;
}
