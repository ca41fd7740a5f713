/* activity.h - tells from a stack what its thread was doing. */
#ifndef LOCKSTEP_DIAGNOSIS_ACTIVITY_H
#define LOCKSTEP_DIAGNOSIS_ACTIVITY_H

#include "collector/diagnosis/digest.h"

/* What a frame gives away. A stack has the traits of all its frames. */
enum trait {
	TRAIT_PYTHON = 1 << 0,
	TRAIT_USER_SPACE = 1 << 1,
	TRAIT_SETUP = 1 << 2,
	TRAIT_CHECKPOINT = 1 << 3,
	TRAIT_GC = 1 << 4,
	TRAIT_DRIVER = 1 << 5,
	TRAIT_LOADER = 1 << 6,
	TRAIT_COMMUNICATION = 1 << 7, /* to sleep here is to wait for peers */
	TRAIT_POLLING = 1 << 8,       /* and here, so is to run */
	TRAIT_AUTOGRAD_THREAD = 1 << 9,
	TRAIT_AUTOGRAD_IDLE = 1 << 10, /* another thread has the backward pass, or none has */
	TRAIT_FILE_WRITE = 1 << 11,
	TRAIT_NAMELESS = 1 << 12, /* its time is best told as its caller's */
};

uint32_t traits__of_frame(const Wire__Batch *batch, const Wire__Frame *frame);
uint32_t traits__of_action(const char *name);
/* Never ACTIVITY_RUNNABLE, which no stack shows. */
enum activity traits__activity(uint32_t traits, bool asleep);

static inline bool activity__is_wait(enum activity activity)
{
	return activity == ACTIVITY_PEER_WAIT || activity == ACTIVITY_DEVICE_WAIT;
}

/* What a healthy job does now and then, on some ranks and not on others. */
static inline bool activity__is_excused(enum activity activity)
{
	return activity == ACTIVITY_CHECKPOINT || activity == ACTIVITY_SETUP;
}

#endif
