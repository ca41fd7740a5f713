/*
 * trigger.h - the capture and the thread dump that a finding triggers. The capture lies wholly in
 * the past: agents cut it from what they hold anyway, so it switches nothing on in the job and
 * conflicts with no other capture.
 */
#ifndef LOCKSTEP_MONITOR_TRIGGER_H
#define LOCKSTEP_MONITOR_TRIGGER_H

#include "collector/monitor/ledger.h"
#include "common/request.h"

/* A larger job has only this many ranks captured: the finding's own, and peers spread evenly. */
#define TRIGGER_MAX_RANKS 64

struct trigger_limits {
	int64_t per_hour; /* over all jobs and collectors; 0 for no captures */
	uint64_t gap_ns;  /* between two for one job and one kind of finding */
};

/* Requests that are entered in the store, and not yet sent. */
struct triggers {
	struct request **items;
	size_t count, capacity;
};

/*
 * Inside a transaction. If the entry is due a capture and the limits allow one, enters both
 * requests and sets entry->captured_ns. Returns 0 or -errno.
 */
int triggers__consider(struct triggers *triggers, const struct trigger_limits *limits,
		       struct store *store, const char *job, struct ledger_entry *entry,
		       uint64_t now_ns);
/* Only after the commit, so that a failing store cannot repeat them without end. */
void triggers__send(const struct triggers *triggers, const char *data_dir);
void triggers__clear(struct triggers *triggers);

#endif
