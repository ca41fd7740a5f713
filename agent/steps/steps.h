/*
 * steps.h - infers the steps of processes that mark none: from their collectives, or without those
 * from their launches while all of them are seen. It keeps PROCESS_SLOT_STEPS. Main thread only.
 */
#ifndef LOCKSTEP_STEPS_H
#define LOCKSTEP_STEPS_H

#include "agent/control/control.h"
#include "agent/steps/period.h"

#define STEP_INFERRED "inferred" /* the name of its KIND_STEP events */

struct steps;

/* Call it after the sources of events are made, so that its turn follows theirs. NULL: no memory.
 */
struct steps *steps__new(const struct pipeline_parts *parts, struct control *control);
void steps__free(struct steps *steps); /* accepts NULL; every process must have been removed */

void steps__add_collective(struct steps *steps, struct process *process,
			   const struct period_call *call);
/* Some of the process's collectives went unseen. */
void steps__note_gap(struct process *process);

#endif
