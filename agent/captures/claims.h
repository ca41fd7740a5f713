/*
 * claims.h - which capture a process belongs to: only one exclusive capture may have it at a time.
 * `all` is the machine's list of captures. No I/O and no clock.
 */
#ifndef LOCKSTEP_CLAIMS_H
#define LOCKSTEP_CLAIMS_H

#include "agent/captures/capture.h"

/* Whether it has this process, or is scheduled to. */
bool claims__holds(const struct capture *c, uint32_t pid, uint64_t time_ns);
/* Ends the other captures' hold on the process. */
void claims__preempt(struct capture *all, const struct capture *by, uint32_t pid, uint64_t time_ns);
/* NULL, with a warning in the capture, if there is no room. */
struct member *claims__add_member(struct capture *c, const struct candidate *process);
/*
 * Brings a member up to date, or adds a process that matches. A capture that is not yet planned is
 * refused if another holds the process. Returns whether it added one.
 */
bool claims__recruit(struct capture *all, struct capture *c, const struct candidate *process,
		     uint64_t now_ns);

#endif
