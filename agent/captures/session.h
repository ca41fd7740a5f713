/*
 * session.h - picks one capture's events from all that happens and records them. An event whose
 * place is not yet known, as its step may have ended, waits here. Main thread only.
 */
#ifndef LOCKSTEP_SESSION_H
#define LOCKSTEP_SESSION_H

#include "agent/captures/capture.h"
#include "agent/captures/history.h"
#include "agent/profiles/recording.h"

/* Times are monotonic. NULL when out of memory. */
struct session *session__new(struct capture *capture, struct pool *pool, struct outbox *outbox);
void session__free(struct session *session); /* accepts NULL */

/* Gives the process's job a timeline, even if nothing happens in it. */
void session__add_process(struct session *session, const struct subject *subject);
void session__offer(struct session *session, const struct event *event);
void session__lose(struct session *session, const char *job, enum loss loss, uint64_t count);
/* From this time, samples at the capture's own rate replace the usual ones. */
void session__use_own_rate(struct session *session, uint64_t since_ns);
/* Takes new members' past from the history, and decides on the events that wait. */
void session__take_turn(struct session *session, const struct history *history, uint64_t now_ns);
/* Sends the last chunks, with the capture's pauses, metadata and warnings. */
void session__finish(struct session *session);

/* Makes sure that the trace lists the member, whose last events have been offered. */
void session__close_member(struct session *session, struct member *member,
			   const struct subject *subject);
/* Sends all that there is of a member whose share is over, while the capture goes on. */
void session__hand_over(struct session *session, struct member *member);

#endif
