#include "agent/collectives/thrift.h"

#include <math.h>

#include "common/clock.h"

/* A job's start, with a broadcast for each parameter, must not cost it its sequence numbers. */
#define SAVINGS_NS (10.0 * NS_PER_S)
#define TRAP_SHARE 0.75
#define USUAL_STACK_NS 20000.0
#define MAX_STACK_EVERY 1000000.0
#define MIN_DUTY 0.0001

struct thrift thrift__first(double allowance)
{
	return (struct thrift){ .allowance = allowance,
				.trap_credit_ns = TRAP_SHARE * allowance * SAVINGS_NS,
				.duty = 1,
				.stack_every = 1 };
}

static void pay_for_traps(struct thrift *thrift, double earned_ns, double spent_ns)
{
	double most_ns = TRAP_SHARE * thrift->allowance * SAVINGS_NS;

	if (thrift->duty >= 1)
		thrift->trap_credit_ns =
			fmax(fmin(thrift->trap_credit_ns + earned_ns - spent_ns, most_ns), 0);
	if (thrift->trap_credit_ns > 0)
		return;
	/* A window may fall between two bursts, so the duty rises only step by step. */
	thrift->duty = fmin(earned_ns / fmax(spent_ns, 1), 2 * thrift->duty);
	thrift->duty = fmax(fmin(thrift->duty, 1), MIN_DUTY);
}

static void choose_stacks(struct thrift *thrift, double earned_ns, const struct thrift_bill *bill)
{
	double each_ns =
		bill->stacks ? (double)bill->stack_ns / (double)bill->stacks : USUAL_STACK_NS;
	double every = ceil((double)bill->calls * thrift->duty * each_ns / fmax(earned_ns, 1));

	/* After a burst, stacks come back slowly, and only once the burst has been paid for. */
	every = fmax(every, floor(thrift->stack_every * (thrift->stack_debt_ns > 0 ? 1 : 0.9)));
	thrift->stack_every = (uint32_t)fmax(fmin(every, MAX_STACK_EVERY), 1);
}

void thrift__pay(struct thrift *thrift, const struct thrift_bill *bill)
{
	double earned_ns = thrift->allowance * (double)bill->elapsed_ns;
	double for_stacks_ns = (1 - TRAP_SHARE) * earned_ns;

	/* A window has the whole interval's allowance. */
	thrift->stack_debt_ns = fmax(
		thrift->stack_debt_ns + (double)bill->stack_ns - for_stacks_ns / thrift->duty, 0);
	pay_for_traps(thrift, TRAP_SHARE * earned_ns, (double)bill->trap_ns);
	choose_stacks(thrift, for_stacks_ns, bill);
}
