/*
 * dossier.h - all that the store knows of one capture: its request, and what each node has said
 * and sent. Times are Unix nanoseconds on the collector's clock. Functions return 0 or -errno.
 */
#ifndef LOCKSTEP_DOSSIER_H
#define LOCKSTEP_DOSSIER_H

#include "collector/store/store.h"
#include "common/request.h"
#include "common/status.h"

/* A node counts as alive for this long after a heartbeat. */
#define NODE_ALIVE_NS (7 * STATUS_HEARTBEAT_NS / 2)
#define NO_ANSWER (-1)

struct answer {
	char *node;
	bool needed;    /* it was named, or had the job: its silence is a miss */
	json_t *ranks;  /* of the job, by its heartbeat before the request; or NULL */
	json_t *status; /* its latest, or NULL */
	int state;      /* an enum capture_state, or NO_ANSWER */
	uint64_t answered_ns;
	uint64_t alive_ns; /* the last sign of life from the agent that answered */
	int64_t stored_chunks;
};

struct dossier {
	const char *id;
	struct request *request; /* NULL if no agent could read it */
	bool requested;          /* not started by a process or by --capture */
	bool closed;             /* the collector waits for nothing more */
	json_t *assignment;      /* or NULL */
	json_t *jobs;            /* the names of those that have chunks */
	int64_t world_size;      /* of the request's job; 0 if unknown */
	int64_t noted_chunks;    /* how many were stored at changed_ns */
	uint64_t opened_ns, changed_ns;
	VECTOR(struct answer) answers; /* by node */
};

/*
 * Enters a capture, with a row for each node that should answer. `request` may be NULL. Returns
 * -EEXIST if the id has a request already. The oldest captures make room.
 */
int dossier__create(struct store *store, const char *id, const struct request *request,
		    bool requested, uint64_t now_ns);
/*
 * Keeps `id`. Several jobs may use one id for captures of their own, and `job`, if given, picks
 * one. Returns -ENOENT for an unknown capture. Clear *out whatever it returns.
 */
int dossier__load(struct store *store, const char *id, const char *job, struct dossier *out);
void dossier__clear(struct dossier *dossier);

/* Whether it has given its last word, and all chunks that it reported are stored. */
bool answer__is_settled(const struct answer *answer);
/* Whether it takes no part, and nobody asked it to. */
bool answer__is_bystander(const struct answer *answer, const struct dossier *dossier);

/* The ids of the open captures, or with `all` the latest ones, newest first. */
int dossier__list(struct store *store, bool all, json_t **out);
/* Closes it, and forgets its bystanders. */
int dossier__close(struct store *store, const struct dossier *dossier);

#endif
