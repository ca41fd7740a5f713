/*
 * launcher.c - loads libcuda.so.1 and at once calls each launch entry point ROUNDS times: on its
 * main thread, on a second thread and in a forked child. The calls fail, as there is no context.
 *
 * Round R of entry point E has grid (R + 1, E + 1, 3), block (32, 2, E + 1), 16 R shared bytes and
 * stream 2. With a second argument it prints "loaded" and waits for a line before it launches.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define STREAM ((void *)2)

struct config {
	unsigned int grid[3], block[3], shared_bytes;
	void *stream, *attributes;
	unsigned int attribute_count;
};

typedef int (*plain_launch)(void *, unsigned int, unsigned int, unsigned int, unsigned int,
			    unsigned int, unsigned int, unsigned int, void *, void **, void **);
typedef int (*config_launch)(const struct config *, void *, void **, void **);
typedef int (*graph_launch)(void *, void *);

static const char *const names[] = {
	"cuLaunchKernel",
	"cuLaunchKernel_ptsz",
	"cuLaunchCooperativeKernel",
	"cuLaunchCooperativeKernel_ptsz",
	"cuLaunchKernelEx",
	"cuLaunchKernelEx_ptsz",
	"cuGraphLaunch",
	"cuGraphLaunch_ptsz",
};
#define ENTRIES (sizeof(names) / sizeof(*names))

static void *entries[ENTRIES];
static unsigned int rounds;

static __attribute__((noinline)) void *launch_rounds(void *unused)
{
	for (unsigned int round = 0; round < rounds; round++) {
		for (unsigned int e = 0; e < ENTRIES; e++) {
			struct config config = { { round + 1, e + 1, 3 },
						 { 32, 2, e + 1 },
						 16 * round,
						 STREAM,
						 NULL,
						 0 };

			if (e < 4)
				((plain_launch)entries[e])(NULL, round + 1, e + 1, 3, 32, 2, e + 1,
							   16 * round, STREAM, NULL, NULL);
			else if (e < 6)
				((config_launch)entries[e])(&config, NULL, NULL, NULL);
			else
				((graph_launch)entries[e])(NULL, STREAM);
		}
	}
	return unused;
}

int main(int argc, char **argv)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	pthread_t thread;
	int status = 0;
	pid_t child;

	if (!driver || argc < 2) {
		fprintf(stderr, "launcher: %s\n", driver ? "say how many rounds" : dlerror());
		return 1;
	}
	rounds = strtoul(argv[1], NULL, 10);
	for (size_t e = 0; e < ENTRIES; e++)
		entries[e] = dlsym(driver, names[e]);
	if (argc > 2) {
		puts("loaded");
		fflush(stdout);
		getchar();
	}
	launch_rounds(NULL);
	child = fork();
	if (!child) {
		launch_rounds(NULL);
		_exit(0);
	}
	if (child < 0 || pthread_create(&thread, NULL, launch_rounds, NULL))
		return 1;
	pthread_join(thread, NULL);
	waitpid(child, &status, 0);
	return status != 0;
}
