/* calls.h - the driver calls that queue device work, and how to read their parameters. */
#ifndef LOCKSTEP_INJECT_CALLS_H
#define LOCKSTEP_INJECT_CALLS_H

#include "agent/inject/loader.h"

/* Enables their callbacks. Calls that this CUPTI is too old to know are no error. */
CUptiResult calls__enable(const struct cupti *cupti, CUpti_SubscriberHandle subscriber);
/* Fills the launch's kind of call, its stream and its shape. Safe on any thread. */
void calls__describe(CUpti_CallbackId id, const void *parameters, struct gpu_launch *launch);

#endif
