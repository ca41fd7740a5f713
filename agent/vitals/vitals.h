/*
 * vitals.h - adds to every window the state of each rank: whether it lives, how far it has come in
 * its communicators, and what a CPU quota took from it. The job does nothing for this. It keeps
 * PROCESS_SLOT_VITALS. Main thread only.
 */
#ifndef LOCKSTEP_VITALS_H
#define LOCKSTEP_VITALS_H

#include "agent/pipeline.h"
#include "common/collective.h"

struct vitals;

/* Make it after the collectives, whose last calls come as a process is removed. 0 or -ENOMEM. */
int vitals__new(const struct pipeline_parts *parts, struct vitals **out);
void vitals__free(struct vitals *vitals); /* accepts NULL; no process may be left */

/* As progress__add_call() and progress__note_gap(). Cheap enough for every call. */
void vitals__add_call(struct process *process, const struct event *call,
		      const struct collective_detail *detail);
void vitals__note_gap(struct process *process, const char *backend);

#endif
