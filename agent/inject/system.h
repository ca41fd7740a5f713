/* system.h - clocks, atomics and futexes for the library, which cannot link common/. */
#ifndef LOCKSTEP_INJECT_SYSTEM_H
#define LOCKSTEP_INJECT_SYSTEM_H

#include <limits.h>
#include <linux/futex.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"

#define EXPORTED __attribute__((visibility("default")))
#define FOREVER UINT64_MAX

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_SEQ_CST)
#define ADD(variable, value) __atomic_fetch_add(&(variable), value, __ATOMIC_SEQ_CST)
#define EXCHANGE(variable, value) __atomic_exchange_n(&(variable), value, __ATOMIC_SEQ_CST)
/* On failure, `expected` becomes what was there. */
#define SWAP_IF(variable, expected, value)                                                         \
	__atomic_compare_exchange_n(&(variable), &(expected), value, 0, __ATOMIC_SEQ_CST,          \
				    __ATOMIC_SEQ_CST)

static inline uint64_t system__clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline uint64_t system__now_ns(void)
{
	return system__clock_ns(CLOCK_MONOTONIC);
}

/* Sleeps while *word is `value`, until the monotonic deadline at most. It may return early. */
static inline void system__wait(uint32_t *word, uint32_t value, uint64_t deadline_ns)
{
	struct timespec until = { (time_t)(deadline_ns / NS_PER_S),
				  (long)(deadline_ns % NS_PER_S) };

	syscall(SYS_futex, word, FUTEX_WAIT_BITSET, value, deadline_ns == FOREVER ? NULL : &until,
		NULL, FUTEX_BITSET_MATCH_ANY);
}

/* Returns when *word is not 0, or at the deadline. */
static inline void system__wait_until_set(uint32_t *word, uint64_t deadline_ns)
{
	while (!LOAD(*word) && system__now_ns() < deadline_ns)
		system__wait(word, 0, deadline_ns);
}

static inline void system__wake(uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

#endif
