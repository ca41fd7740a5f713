#include "agent/captures/claims.h"

#include <stdio.h>

#define MAX_MEMBERS 4096

bool claims__holds(const struct capture *c, uint32_t pid, uint64_t time_ns)
{
	const struct member *member = capture__member(c, pid);

	return member && !member->exited && capture__is_exclusive(c) &&
	       !capture_state__is_final(c->state) && capture__span(c, member).end_ns > time_ns;
}

static struct capture *holder_of(struct capture *all, const struct capture *asking, uint32_t pid,
				 uint64_t time_ns)
{
	for (struct capture *c = all; c; c = c->next)
		if (c != asking && claims__holds(c, pid, time_ns))
			return c;
	return NULL;
}

void claims__preempt(struct capture *all, const struct capture *by, uint32_t pid, uint64_t time_ns)
{
	char why[REQUEST_ERROR_BYTES];

	snprintf(why, sizeof(why), "capture %s pre-empted it", by->request->id);
	for (struct capture *holder = all; holder; holder = holder->next) {
		if (holder == by || !claims__holds(holder, pid, time_ns))
			continue;
		if (holder->origin == ORIGIN_PROCESS) {
			capture__member(holder, pid)->end_ns = time_ns;
			capture__warn(holder, "it ended early in process %u: %s", pid, why);
		} else {
			capture__close(holder, time_ns, why);
		}
	}
}

struct member *claims__add_member(struct capture *c, const struct candidate *process)
{
	struct member *member = c->members.count < MAX_MEMBERS ? capture__add(c, process) : NULL;

	if (!member)
		capture__warn(c, "some processes were left out: there were too many");
	return member;
}

bool claims__recruit(struct capture *all, struct capture *c, const struct candidate *process,
		     uint64_t now_ns)
{
	struct member *member = capture__member(c, process->pid);
	struct capture *holder;

	if (member && (!member->exited || process->exited)) {
		member__set_job(member, process->job);
		member->rank = process->rank;
		member->helper = process->helper;
		member->uses_gpu |= process->uses_gpu;
		if (!c->planned && process->step > member->step) {
			member->step = process->step;
			member->leads = request__uses_steps(c->request);
		}
		return false;
	}
	if (capture_state__is_final(c->state) || (c->planned && c->end_ns <= now_ns) ||
	    !capture__matches(c, process))
		return false;
	holder = capture__is_exclusive(c) ? holder_of(all, c, process->pid, now_ns) : NULL;
	if (holder && c->planned)
		return false;
	if (holder && !c->request->preempt) {
		capture__reject(c, CAPTURE_REFUSED, STATUS_BUSY,
				"process %u is %s capture %s; stop that, or pre-empt it",
				process->pid,
				holder->state == CAPTURE_ACCEPTED ? "scheduled for" : "busy with",
				holder->request->id);
		return false;
	}
	return claims__add_member(c, process);
}
