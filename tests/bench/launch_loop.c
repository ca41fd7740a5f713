/*
 * launch_loop.c - a launch-bound job. Each input line, "SECONDS TURNS", makes it launch for that
 * long with that many turns of arithmetic before each launch. It answers "LAUNCHES NANOSECONDS
 * QUEUED", the last being the nanoseconds for which other tasks had its CPU. The work is counted in
 * turns, not timed, so that whatever interrupts it makes it slower.
 */
#include <cuda.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"

#define LAUNCHES_PER_READING 16

static void launch_after(CUfunction function, long turns)
{
	uint64_t duration_ns = 1000, value = 3;
	void *parameters[] = { &duration_ns };

	for (long i = 0; i < turns; i++) {
		value *= value;
		__asm__ volatile("" : "+r"(value));
	}
	if (cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, NULL, parameters, NULL))
		abort();
}

static uint64_t queued_ns(int schedstat_fd)
{
	char text[96] = "", *rest;

	if (pread(schedstat_fd, text, sizeof(text) - 1, 0) <= 0)
		return 0;
	strtoull(text, &rest, 10);
	return strtoull(rest, NULL, 10);
}

int main(void)
{
	int schedstat_fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
	CUfunction function;
	char line[64], *rest;

	if (cuInit(0) || cuModuleGetFunction(&function, NULL, "tiny"))
		return 1;
	while (fgets(line, sizeof(line), stdin)) {
		uint64_t length_ns = (uint64_t)(strtod(line, &rest) * NS_PER_S);
		uint64_t before_ns = queued_ns(schedstat_fd);
		uint64_t start_ns = clock__monotonic_ns(), elapsed_ns = 0, launches = 0;
		long turns = strtol(rest, NULL, 10);

		for (; elapsed_ns < length_ns; launches += LAUNCHES_PER_READING) {
			for (int i = 0; i < LAUNCHES_PER_READING; i++)
				launch_after(function, turns);
			elapsed_ns = clock__monotonic_ns() - start_ns;
		}
		printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", launches, elapsed_ns,
		       queued_ns(schedstat_fd) - before_ns);
		fflush(stdout);
	}
	return 0;
}
