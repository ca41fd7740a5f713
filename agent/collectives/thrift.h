/*
 * thrift.h - keeps the probes on one process's collectives within an allowance. Calls stay probed
 * all the time while their traps fit, since a gap loses the count; stacks get what is left. Pure.
 */
#ifndef LOCKSTEP_COLLECTIVE_THRIFT_H
#define LOCKSTEP_COLLECTIVE_THRIFT_H

#include <stdint.h>

struct thrift {
	double allowance;      /* a share of one thread's time */
	double trap_credit_ns; /* saved up for bursts */
	double stack_debt_ns;
	double duty; /* the share of the time in which calls may be probed; 1 for all of it */
	uint32_t stack_every;
};

/* What a stretch of time cost. */
struct thrift_bill {
	uint64_t elapsed_ns; /* in which calls were seen */
	uint64_t calls, stacks;
	uint64_t trap_ns, stack_ns;
};

struct thrift thrift__first(double allowance);
void thrift__pay(struct thrift *thrift, const struct thrift_bill *bill);

#endif
