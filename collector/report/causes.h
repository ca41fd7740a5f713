/* causes.h - why a device had nothing to do, as far as the host's stack tells. */
#ifndef LOCKSTEP_REPORT_CAUSES_H
#define LOCKSTEP_REPORT_CAUSES_H

#include "collector/analysis/calls.h"
#include "collector/diagnosis/finding.h"

enum idle_cause {
	IDLE_DATA_LOADER,
	IDLE_GC,
	IDLE_CHECKPOINT,
	IDLE_SETUP,
	IDLE_PEERS,
	IDLE_NO_CPU,
	IDLE_SYNC,
	IDLE_BLOCKED,
	IDLE_HOST,
	IDLE_QUEUED,
	IDLE_UNKNOWN,
	IDLE_UNTRACED,
	IDLE_CAUSES,
};

enum host_state {
	HOST_INSIDE, /* a range does not say whether its thread ran */
	HOST_RUNNING,
	HOST_BLOCKED,
	HOST_RUNNABLE,
};

const char *idle_cause__name(enum idle_cause cause); /* such as "data_loader" */
const char *idle_cause__text(enum idle_cause cause);
enum finding_cause idle_cause__for_finding(enum idle_cause cause);
const char *host_state__name(enum host_state state); /* NULL for HOST_INSIDE */

struct call_facts {
	uint32_t traits; /* of diagnosis/activity.h */
	bool known, in_sync;
	const struct call_site *line; /* the innermost Python frame, if possible not PyTorch's */
	const struct call_site *operator; /* the innermost, such as "aten::mm" */
	const struct call *loader;        /* the stack up to where the data loader begins */
};

/* Remembers the facts of one tree's calls. All zeros is an empty one. */
struct causes {
	VECTOR(struct call_facts) facts;
	bool failed; /* for lack of memory */
};

void causes__clear(struct causes *causes);
struct call_facts causes__examine(struct causes *causes, const struct call *call);
enum idle_cause call_facts__cause(const struct call_facts *facts, enum host_state state);

/* "function (file.py:12)", or only a name. Cut to the room, as valid UTF-8. */
const char *call_site__label(const struct call_site *site, char *out, size_t room);

#endif
