/* history.h - what the diagnosis remembers of a job: its last few windows, its pace, its exits. */
#ifndef LOCKSTEP_DIAGNOSIS_HISTORY_H
#define LOCKSTEP_DIAGNOSIS_HISTORY_H

#include "collector/diagnosis/window.h"

/* Ranks are compared in slots of whole windows, each at least a step long. */
#define HISTORY_SLOTS 6
/* Ranks keep step, so a few nodes are enough to know the pace, over this many windows. */
#define HISTORY_PACER_NODES 4
#define HISTORY_BEATS 90

struct call {
	int64_t sequence; /* -1 without one */
	uint64_t time_ns, bytes;
	const char *operation;
};

/* A rank's place in one communicator. */
struct position {
	const struct communicator *communicator;
	VECTOR(struct call) calls; /* oldest first, never empty */
	bool gap;                  /* later calls may have been missed */
};

struct beat {
	uint64_t start_ns, end_ns;
	double steps, step_ns, collectives, excused_ns;
};

struct rank {
	int32_t number;   /* -1 for a process without one */
	const char *node; /* equal nodes have equal pointers */
	uint64_t process_start_ns;
	VECTOR(struct window) windows; /* by start */
	VECTOR(struct beat) beats;     /* likewise; only on the pacer nodes */

	/* From its latest window. */
	uint64_t heard_ns;
	bool has_vitals;
	Wire__Life life;
	VECTOR(struct position) positions;
	const char *cgroup; /* that limits its CPU time, or NULL */
	double limit_cpus;

	uint64_t progress_ns; /* it is known to have made a call or a step at or after this */
	double steps, active_windows;
};

struct rank_exit {
	int32_t rank;
	const char *node;
	uint64_t time_ns, progress_ns;
	bool killed;
	uint32_t code; /* the status, or the signal */
};

enum gravity {
	GRAVITY_CLEAN,
	GRAVITY_ASKED, /* it was told to stop */
	GRAVITY_FAILED,
	GRAVITY_CRASHED,
};

enum gravity rank_exit__gravity(const struct rank_exit *exit);

struct history {
	struct codebook book;
	struct window_reader *reader;
	struct table ranks;
	VECTOR(struct rank_exit) exits; /* of the last minutes, in no order */
	const char *pacers[HISTORY_PACER_NODES];

	uint64_t window_ns; /* the agents' --window */
	uint64_t front_ns;  /* the latest end of a window */
	uint32_t world_size;
	double step_ns; /* the usual one; 0 if unknown */
	bool pairwise;  /* it sends and receives, as a pipeline does */
	bool outgrown;  /* windows with progress have been forgotten */
	bool window_known;
};

struct history *history__new(void); /* or NULL */
void history__free(struct history *history);

/* Messages may come in any order, each once. `rows` may be NULL. Returns 0, -ENOMEM or its result.
 */
int history__add(struct history *history, const Wire__Batch *batch, struct digest_stream *rows);
/* Learns the length of a step, and forgets what is too old. Call it before reading the history. */
void history__settle(struct history *history);

uint64_t history__slot_ns(const struct history *history);
/* How far back from the front the windows of all ranks are kept. */
uint64_t history__depth_ns(const struct history *history);

/* No agent has reported for too long to say anything of the present. */
bool history__is_stale(const struct history *history, uint64_t now_ns);
/* A job that keeps making new code fills the codebook, and must then be followed afresh. */
bool history__is_full(const struct history *history);

static inline bool rank__has_exited(const struct rank *rank)
{
	return rank->life == WIRE__LIFE__LIFE_EXITED || rank->life == WIRE__LIFE__LIFE_KILLED;
}

/* It has not exited as far as we know, but the job's latest windows lack it. */
bool history__is_silent(const struct history *history, const struct rank *rank);

#endif
