/* switcher.c - threads that wait as often as the machine allows. Python calls it with ctypes. */
#include <stdint.h>
#include <time.h>
#include <unistd.h>

uint64_t pass_token(int from, int to);

static uint64_t now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* Copies bytes from one pipe to another until a 0 has passed. Returns its time off the CPU. */
uint64_t pass_token(int from, int to)
{
	uint64_t start_ns = now_ns(CLOCK_MONOTONIC) - now_ns(CLOCK_THREAD_CPUTIME_ID);
	char token = 1;

	while (token && read(from, &token, 1) == 1 && write(to, &token, 1) == 1)
		continue;
	return now_ns(CLOCK_MONOTONIC) - now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}
