/* clock.h - the two clocks, in nanoseconds. Safe on any thread. */
#ifndef LOCKSTEP_CLOCK_H
#define LOCKSTEP_CLOCK_H

#include <stdint.h>

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

uint64_t clock__monotonic_ns(void); /* the clock of BPF records and of the library's rings */
uint64_t clock__unix_ns(void);
/*
 * Unix time less monotonic time. It changes only when the wall clock is stepped, so times converted
 * at different moments keep their exact distance.
 */
uint64_t clock__offset_ns(void);
/* The kernel's bound on the error of Unix time, or 0 if no time service keeps the clock. */
uint64_t clock__error_ns(void);

#endif
