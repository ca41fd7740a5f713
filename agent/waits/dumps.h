/* dumps.h - every thread's stack on request, without stopping any. Main thread only. */
#ifndef LOCKSTEP_WAITS_DUMPS_H
#define LOCKSTEP_WAITS_DUMPS_H

#include "agent/control/control.h"

struct dumps;
struct thread_listing;

/*
 * Joins the loop and the captures. `listing` must outlive it. Returns 0 or -ENOMEM; the caller
 * frees *out either way.
 */
int dumps__new(const struct pipeline_parts *parts, struct control *control,
	       struct thread_listing *listing, struct dumps **out);
void dumps__free(struct dumps *dumps); /* accepts NULL */

#endif
