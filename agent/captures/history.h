/*
 * history.h - the last minute's events, in memory. Each family of events has a bounded lane of its
 * own, so that a flood of launches cannot push out the samples. Main thread only.
 */
#ifndef LOCKSTEP_HISTORY_H
#define LOCKSTEP_HISTORY_H

#include "agent/profiles/event.h"

struct history;

struct history *history__new(void);          /* NULL when out of memory */
void history__free(struct history *history); /* accepts NULL */

void history__add(struct history *history, const struct event *event);
/* Lets go of what is too old. Times are monotonic. */
void history__trim(struct history *history, uint64_t now_ns);
/* Lets go of everything. A capture that reaches back is told, as of a lane that was full. */
void history__shed(struct history *history);

/* Visits the events that end at or after since_ns, lane by lane in the order in which they came. */
void history__visit(const struct history *history, uint64_t since_ns,
		    void (*visit)(void *context, const struct event *event), void *context);
/* Visits each lane that was too full to keep all that happened from since_ns. */
void history__visit_gaps(const struct history *history, uint64_t since_ns,
			 void (*visit)(void *context, const char *lane, uint64_t until_ns),
			 void *context);

#endif
