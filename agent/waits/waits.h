/* waits.h - the off-CPU profile: where threads wait, and for how long. Main thread only. */
#ifndef LOCKSTEP_WAITS_H
#define LOCKSTEP_WAITS_H

#include "agent/control/control.h"

struct thread_listing;
struct waits;

struct waits_options {
	bool off;              /* follow no wait, and load none of the scheduler's programs */
	uint64_t stacks_per_s; /* on the whole node, outside captures */
};

/*
 * Joins the loop and the captures. `listing` must outlive it. Returns 0 or -ENOMEM; the caller
 * frees *out either way.
 */
int waits__new(const struct pipeline_parts *parts, struct control *control,
	       struct thread_listing *listing, const struct waits_options *options,
	       struct waits **out);
void waits__free(struct waits *waits); /* accepts NULL; the process table must be empty */

#endif
