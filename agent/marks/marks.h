/*
 * marks.h - what programs say about themselves through liblockstep.so: steps, actions, metadata,
 * operators, and their own captures. It also tags other events with actions. Main thread only.
 */
#ifndef LOCKSTEP_MARKS_H
#define LOCKSTEP_MARKS_H

#include "agent/control/control.h"

struct marks;

/* Joins the loop, the process table, the recorder and the control. Returns 0 or -ENOMEM. */
int marks__new(const struct pipeline_parts *parts, struct control *control, struct marks **out);
void marks__free(struct marks *marks); /* accepts NULL; after the processes are removed */

#endif
