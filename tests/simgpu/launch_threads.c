/* launch_threads.c - threads launch kernels, and others mark steps, until standard input closes. */
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/inject/lockstep.h"

#define LAUNCHERS 4
#define THREADS (LAUNCHERS + 2)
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

int main(void)
{
	pthread_t threads[THREADS];
	void *library;

	if (cuInit(0))
		return 1;
	library = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW | RTLD_NOLOAD);
	if (!library)
		return 1;
	for (int i = 0; i < THREADS; i++) {
		if (pthread_create(&threads[i], NULL, i < LAUNCHERS ? launch : mark, library))
			return 1;
	}
	while (getchar() != EOF)
		continue;
	stopping = true;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
