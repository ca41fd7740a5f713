#include "agent/collectives/thrift.h"

#include <math.h>

#include "common/clock.h"

/* A job's start, with a broadcast for each parameter, must not cost it its sequence numbers. */
#define SAVINGS_NS (20.0 * NS_PER_S)
#define TRAP_SHARE 0.75
#define USUAL_STACK_NS 20000.0
#define MAX_STACK_EVERY 1000000.0
#define MIN_DUTY 0.0001

struct thrift thrift__first(double allowance)
{
	return (struct thrift){ allowance, allowance * SAVINGS_NS, 1, 1 };
}

void thrift__pay(struct thrift *thrift, const struct thrift_bill *bill)
{
	double elapsed_ns = fmax((double)bill->elapsed_ns, 1),
	       earned_ns = thrift->allowance * elapsed_ns;
	double stack_ns =
		bill->stacks ? (double)bill->stack_ns / (double)bill->stacks : USUAL_STACK_NS;
	double fitting = TRAP_SHARE * earned_ns / fmax((double)bill->trap_ns, 1);
	double every;

	if (thrift->duty >= 1) {
		thrift->credit_ns += earned_ns - (double)(bill->trap_ns + bill->stack_ns);
		thrift->credit_ns =
			fmax(fmin(thrift->credit_ns, thrift->allowance * SAVINGS_NS), 0);
	}
	/* A window may fall between two bursts, so the duty rises only step by step. */
	if (thrift->duty < 1 || thrift->credit_ns <= 0)
		thrift->duty = fmax(fmin(fitting, fmin(2 * thrift->duty, 1)), MIN_DUTY);
	every = (double)bill->calls * thrift->duty * stack_ns /
		fmax((1 - TRAP_SHARE) * earned_ns, 1);
	/* Likewise a quiet moment does not bring back every stack at once. */
	every = fmax(ceil(every), floor(thrift->stack_every * 0.9));
	thrift->stack_every = (uint32_t)fmax(fmin(every, MAX_STACK_EVERY), 1);
}
