/* entry.h - one process in the table: who it is. Private to this folder. */
#ifndef LOCKSTEP_PROCESS_ENTRY_H
#define LOCKSTEP_PROCESS_ENTRY_H

#include <jansson.h>

#include "agent/processes/identity.h"
#include "agent/processes/processes.h"
#include "agent/processes/procfs.h"
#include "agent/processes/variables.h"
#include "common/hash.h"

struct entry {
	struct process process; /* first, so that each converts to the other */
	const struct processes_options *options;
	struct identity identity;
	struct container container;
	json_t *pod; /* its latest summary, which outlasts the pod; NULL if there has been none */
	char name[COMM_BYTES];
	uint32_t live_id;
	uint64_t start_ns;
	uint64_t seen_ns;   /* when it was last known to be in scope */
	uint64_t exited_ns; /* when the agent learned of the exit */
	uint64_t reloaded_ns, reload_pause_ns;
	struct variables variables;
	uint64_t next_look_ns;   /* at its variables */
	struct identity claimed; /* what they said at the last look, if has_claim */
	bool has_claim;
	UT_hash_handle hh;
};

/* Both return NULL when out of memory. `parent` may be NULL for a process found running. */
struct entry *entry__found(const struct processes_options *options, uint32_t pid,
			   const struct process_facts *facts, const struct entry *parent);
struct entry *entry__forked(const struct entry *parent, const struct fork_record *record);
void entry__free(struct entry *entry); /* accepts NULL */

/* When out of memory, these leave the old description in place. */
void entry__exec(struct entry *entry, const struct exec_record *record);
/* Takes the place of an exec record that was lost. Returns whether /proc shows another program. */
bool entry__recover_exec(struct entry *entry);
void entry__rename(struct entry *entry, const char *name);
void entry__follow_pod(struct entry *entry); /* after the pods have changed */

/*
 * Looks now and then for a rank that the process has set while running. Call it with the time of
 * each of its records. Returns true once entry->claimed has lasted from one look to the next; the
 * table then knows the children that were started before the first.
 */
bool entry__claims_rank(struct entry *entry, uint64_t record_ns);
void entry__grant_claim(struct entry *entry);

#endif
