/* kernel_loop.c - prints the CPU nanoseconds of a system call, and of a switch by a pipe. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"

#define CALLS 1000000
#define ROUND_TRIPS 50000

static uint64_t cpu_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static double time_calls(void)
{
	uint64_t start_ns = cpu_ns();

	for (int i = 0; i < CALLS; i++)
		getppid();
	return (double)(cpu_ns() - start_ns) / CALLS;
}

static double time_switches(void)
{
	int there[2], back[2];
	uint64_t start_ns;
	char byte = 0;

	if (pipe(there) || pipe(back))
		abort();
	if (!fork()) {
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			continue;
		_exit(0);
	}
	start_ns = cpu_ns();
	for (int i = 0; i < ROUND_TRIPS; i++) {
		if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
			abort();
	}
	/* The other process pays for the other switch. */
	return (double)(cpu_ns() - start_ns) / ROUND_TRIPS;
}

int main(void)
{
	double call_ns = time_calls();

	printf("%f %f\n", call_ns, time_switches());
	return 0;
}
