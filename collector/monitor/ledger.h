/*
 * ledger.h - the findings that collectors have made, as the store keeps them. Times are Unix
 * nanoseconds on a collector's clock. Functions return 0 or -errno.
 */
#ifndef LOCKSTEP_MONITOR_LEDGER_H
#define LOCKSTEP_MONITOR_LEDGER_H

#include <jansson.h>

#include "collector/store/store.h"
#include "common/clock.h"

#define LEDGER_ID_BYTES 13
/* A finding that no collector has looked at for this long is not shown as open. */
#define LEDGER_STALE_NS (300 * NS_PER_S)

enum ledger_state {
	LEDGER_OPEN,
	LEDGER_RECOVERED,
	LEDGER_JOB_ENDED,
	LEDGER_NO_DATA,
};

struct ledger_entry {
	char id[LEDGER_ID_BYTES];
	json_t *finding; /* as finding__json() gives it; owned */
	enum ledger_state state;
	uint64_t first_seen_ns, last_seen_ns;
	uint64_t checked_ns;  /* the last look at it; for one that is not open, when it closed */
	uint64_t captured_ns; /* when its capture and its dump were requested, or 0 */
	int64_t relapses;     /* how often it has opened again */
	uint64_t told_ns;     /* of the latest alert about it */
	int64_t told_gist;    /* a hash of the cause and the ranks in that alert */
};

struct ledger_entries {
	struct ledger_entry *items;
	size_t count, capacity;
};

enum ledger_filter {
	LEDGER_ANY,
	LEDGER_ONLY_OPEN,
	LEDGER_ONLY_CLOSED,
};

struct ledger_query {
	const char *job; /* NULL for all */
	enum ledger_filter filter;
	uint64_t from_ns,
		to_ns; /* that overlap this time on the nodes' clocks; 0 leaves an end open */
	int64_t limit; /* 0 for none */
};

/*
 * Sets *out to an array of findings, those first seen latest coming first. Each has the members of
 * finding__json() and {id, job, open, closed, first_seen_ns, last_seen_ns, capture, dump}.
 */
int ledger__list(struct store *store, const struct ledger_query *query, json_t **out);
/* One member of that array. NULL when out of memory. */
json_t *ledger_entry__json(const struct ledger_entry *entry, const char *job, uint64_t now_ns);

/* For the monitor, inside a transaction. */

/* A job's open entries, and those that closed since that time. Clear *out whatever it returns. */
int ledger__load(struct store *store, const char *job, uint64_t since_ns,
		 struct ledger_entries *out);
void ledger_entries__clear(struct ledger_entries *entries);
int ledger__save(struct store *store, const char *job, const struct ledger_entry *entry);
/* How many captures were requested since that time; with a job, for its findings of that kind. */
int ledger__count_captures(struct store *store, const char *job, const char *kind,
			   uint64_t since_ns, int64_t *out);
/* Forgets the findings whose data the store no longer has. */
int ledger__prune(struct store *store, uint64_t now_ns);

#endif
