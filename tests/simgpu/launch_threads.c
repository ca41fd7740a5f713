/* launch_threads.c - several threads launch kernels until standard input closes. */
#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define THREADS 4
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

int main(void)
{
	pthread_t threads[THREADS];

	if (cuInit(0))
		return 1;
	for (int i = 0; i < THREADS; i++) {
		if (pthread_create(&threads[i], NULL, launch, NULL))
			return 1;
	}
	while (getchar() != EOF)
		continue;
	stopping = true;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
