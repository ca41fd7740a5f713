/* spin.h - uses up a known amount of CPU time in the calling function. */
#ifndef LOCKSTEP_TESTS_SPIN_H
#define LOCKSTEP_TESTS_SPIN_H

#include <time.h>

/* Keeps a function's own name on its frames: not inlined, cloned or merged with its twin. */
#ifdef __clang__
#define DISTINCT __attribute__((noinline))
#else
#define DISTINCT __attribute__((noipa))
#endif

static inline double cpu_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Returns the time that it really took. */
static inline __attribute__((always_inline)) double spin(double ms)
{
	double start_ms = cpu_ms(), spent_ms;

	do {
		for (volatile int i = 0; i < 20000; i++)
			;
		spent_ms = cpu_ms() - start_ms;
	} while (spent_ms < ms);
	return spent_ms;
}

#endif
