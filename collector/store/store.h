/*
 * store.h - opens the store in a data directory and reads it. One thread per handle; any number of
 * handles and processes may read while the collector writes. Times are Unix nanoseconds.
 * Functions return 0 or -errno, and log why the database failed (-EIO).
 */
#ifndef LOCKSTEP_STORE_H
#define LOCKSTEP_STORE_H

#include <stdbool.h>
#include <stdint.h>

#include "collector/analysis/overhead.h"
#include "common/vector.h"
#include "common/wire.pb-c.h"

#define STORE_VERSION 3

/* Of a node, job or capture. PostgreSQL cannot index two that are much longer. */
#define STORE_MAX_NAME_BYTES 1024

struct store;

enum store_mode {
	STORE_READ,
	STORE_WRITE, /* creates the store if it is missing; the directory must exist */
};

/* Logs the cause and the remedy: -ENOENT without a store, -EPROTONOSUPPORT for a newer one. */
int store__open(const char *dir, enum store_mode mode, struct store **out);
/* The same, but in the PostgreSQL database at that URL unless it is NULL. */
int store__connect(const char *dir, const char *database, enum store_mode mode, struct store **out);
void store__free(struct store *store); /* accepts NULL */

/*
 * A transaction. A reader sees one unchanging state from begin to commit; the API runs every GET
 * handler inside one, so a handler may pass over the same data twice. Writers take turns,
 * but on a shared store more messages may be added meanwhile.
 */
int store__begin(struct store *store);
int store__commit(struct store *store); /* rolls back if it fails */
void store__rollback(struct store *store);
int store__end(struct store *store, int err); /* commits, or rolls back and returns `err` */

/* Gives some free space back to the system. Returns 1 if there may be more, 0 or -errno. */
int store__trim(struct store *store);

bool store__is_shared(const struct store *store);   /* whether other collectors may write to it */
const char *store__name(const struct store *store); /* for messages; it holds no secret */

/* What is known of a stored message before it is read. */
struct store_message {
	uint64_t id, run; /* numbers that no other message, and no other agent's run, has */
	uint64_t start_ns, end_ns;
};

/* A part of a job: one capture, or else the profile windows that overlap a time range. */
struct store_selection {
	const char *job;
	const char *capture;     /* NULL for profile windows */
	uint64_t from_ns, to_ns; /* half-open; 0 leaves that end open; unused with a capture */
	const char *node;        /* with a capture, only this node's chunks; NULL for all */
	uint64_t agent_run;      /* with a node, only this run's; 0 for all */
	/* If set, only the profile windows that it wants are read. It gets the visitor's context.
	 */
	bool (*wants)(const struct store_message *message, void *context);
	bool without_waits; /* store__each_sum() may leave out time off the CPU, which is half of it
			     */
};

/* The batch has passed message__decode() and lives for the call. Non-zero ends the visit. */
typedef int (*store_visitor)(const Wire__Batch *batch, void *context);

/*
 * Visits profile windows by start time, or a capture's chunks by node and then in the order sent.
 * Holds one batch in memory at a time. Returns the visitor's non-zero result, if any.
 */
int store__each_batch(struct store *store, const struct store_selection *selection,
		      store_visitor visit, void *context);

/*
 * For a visitor that only adds totals up: the same sums in no order, from as few batches as can be,
 * since one may stand for many windows of an agent.
 */
int store__each_sum(struct store *store, const struct store_selection *selection,
		    store_visitor visit, void *context);

/* Moves from_ns up to the latest whole windows that have `bytes` together, if there are more. */
int store__narrow(struct store *store, struct store_selection *selection, uint64_t bytes);

struct store_rank {
	int32_t rank;
	char *node;
	char *pod, *pod_namespace; /* NULL outside Kubernetes */
};

/* The id of a capture that a finding triggered is this and the 12 hex digits of its own. */
#define STORE_AUTOMATIC_PREFIX "finding-"

struct store_capture {
	char *id;
	uint64_t start_ns, end_ns;
	uint64_t events;
	uint32_t nodes;
	uint32_t complete_nodes; /* those whose last chunk, and every one before it, has arrived */
	bool automatic;          /* a finding triggered it */
	bool dump;               /* of threads, so it has no timeline */
};

struct store_job {
	char *name;
	uint64_t start_ns, end_ns;
	uint64_t imported_ns;  /* when it last had an import; 0 if never */
	uint64_t rolled_up_ns; /* windows before this may have been merged; 0 if none were */
	uint64_t deleted_ns;   /* windows before this may have been deleted; likewise */
	uint64_t samples;      /* CPU samples in its profile windows, deleted ones too */
	struct overhead_sum overhead;
	uint32_t world_size;                   /* as its launcher declared it; 0 if unknown */
	VECTOR(char *) nodes;                  /* by name */
	VECTOR(struct store_rank) ranks;       /* by rank; one that moved has a row per node */
	VECTOR(struct store_capture) captures; /* by start, so the latest is last */
};

struct store_names {
	char **items;
	size_t count, capacity;
};

/* All jobs' names, the most recently active first. */
int store__job_names(struct store *store, struct store_names *out);
void store_names__clear(struct store_names *names);

/* Fills *out, or returns -ENOENT. */
int store__job(struct store *store, const char *name, struct store_job *out);
void store_job__clear(struct store_job *job); /* accepts all zeros */
/* Its latest timeline or dump, or NULL. An automatic one counts only if there is no other. */
const struct store_capture *store_job__latest_capture(const struct store_job *job, bool dump);

struct store_loss {
	char *name; /* for loss__describe() */
	uint64_t count;
	bool unknown;   /* some source could not count, so `count` is a lower bound */
	bool node_wide; /* counted for a whole node of the job, so perhaps from another job */
};

/* Messages that an agent numbered but that are not in the store: lost, or still on their way. */
struct store_gap {
	char *node;
	uint64_t first_sequence, last_sequence;
};

struct store_losses {
	VECTOR(struct store_loss) counters; /* summed, by name */
	VECTOR(struct store_gap) gaps;      /* of the selection's agents, near it in time */
};

/* What is known to be missing from a selection. */
int store__losses(struct store *store, const struct store_selection *selection,
		  struct store_losses *out);
void store_losses__clear(struct store_losses *losses); /* accepts all zeros */

/* The job's two times of those names, each 0 unless it concerns the selection. */
int store__upkeep_of(struct store *store, const struct store_selection *selection,
		     uint64_t *rolled_up_ns, uint64_t *deleted_ns);

/* Messages that could not be decoded and were set aside, grouped by reason. */
struct store_rejection {
	char *reason;
	char *origin; /* where the latest one came from */
	uint64_t count;
};

struct store_rejections {
	struct store_rejection *items;
	size_t count, capacity;
};

int store__rejections(struct store *store, struct store_rejections *out);
void store_rejections__clear(struct store_rejections *rejections);

#endif
