/*
 * control.h - the GPU ring and the thread that obeys the agent's lease. That thread makes the calls
 * into CUPTI, so a CUPTI that hangs holds up nobody else. While dormant it sleeps with no timer.
 */
#ifndef LOCKSTEP_INJECT_CONTROL_H
#define LOCKSTEP_INJECT_CONTROL_H

#include <stdbool.h>

#include "agent/inject/gpu_ring.h"

struct control_options {
	enum gpu_mode mode;
	bool mode_is_set;
	bool wait_for_agent;
};

/* Once per process. Returns 0 or -errno. The last records are flushed at exit. */
int control__start(const struct control_options *options);
/* In a forked child, which may then start its own. */
void control__forget(void);

#endif
