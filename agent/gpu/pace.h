/*
 * pace.h - how much of one process an always-on window traces: for how long, and how many launches
 * get a stack. The scaling in scaler.h is right for any choice made here.
 */
#ifndef LOCKSTEP_PACE_H
#define LOCKSTEP_PACE_H

#include <stdbool.h>
#include <stdint.h>

struct pace {
	uint64_t window_ns;
	uint32_t stack_every; /* one launch in this many, at random */
};

struct pace pace__first(uint64_t window_ns);
/*
 * Adapts to the launches seen so far in a window, and keeps the result for the next one. Returns
 * whether the window may go on.
 */
bool pace__observe(struct pace *pace, uint64_t launches, uint64_t elapsed_ns);

#endif
