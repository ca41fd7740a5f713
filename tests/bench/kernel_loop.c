/* kernel_loop.c - prints the nanoseconds of a system call, and of a switch between two processes.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"

#define CALLS 3000000
#define ROUND_TRIPS 200000

static double time_calls(void)
{
	uint64_t start_ns = clock__monotonic_ns();

	for (int i = 0; i < CALLS; i++)
		getppid();
	return (double)(clock__monotonic_ns() - start_ns) / CALLS;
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
	start_ns = clock__monotonic_ns();
	for (int i = 0; i < ROUND_TRIPS; i++) {
		if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
			abort();
	}
	return (double)(clock__monotonic_ns() - start_ns) / (2.0 * ROUND_TRIPS);
}

int main(void)
{
	double call_ns = time_calls();

	printf("%f %f\n", call_ns, time_switches());
	return 0;
}
