#include "agent/kernel/counters.h"

#include "common/macros.h"

static const enum loss losses[] = {
	[COUNTER_SAMPLES_DROPPED] = LOSS_SAMPLES_DROPPED,
	[COUNTER_LIFECYCLE_DROPPED] = LOSS_PROCESS_RECORDS_DROPPED,
	[COUNTER_SCOPE_FULL] = LOSS_PROCESSES_UNFOLLOWED,
	[COUNTER_COSTS_DROPPED] = LOSS_COSTS_DROPPED,
	[COUNTER_LAUNCHES_DROPPED] = LOSS_LAUNCHES_DROPPED,
	[COUNTER_WAITS_DROPPED] = LOSS_WAITS_DROPPED,
};
_Static_assert(ARRAY_SIZE(losses) == COUNTER_COUNT, "every counter has a name");

enum loss counter__loss(enum counter counter)
{
	return losses[counter];
}
