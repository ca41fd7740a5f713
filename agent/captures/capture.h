/*
 * capture.h - one capture on this node: who is in it, when it runs and what belongs to it. No I/O
 * and no clock: the machine says what time it is. All times are monotonic nanoseconds.
 */
#ifndef LOCKSTEP_CAPTURE_H
#define LOCKSTEP_CAPTURE_H

#include "common/macros.h"
#include "common/request.h"
#include "common/status.h"
#include "common/vector.h"

#define NEVER UINT64_MAX
#define NO_STEP (-1)
/* Steps and in-process calls reach the agent within this time; later events wait for a verdict. */
#define CAPTURE_LAG_NS (250 * NS_PER_MS)

/* A process in the agent's scope. The strings are borrowed for the call. */
struct candidate {
	uint32_t pid;
	const char *job, *name, *command;
	const char *pod_namespace, *labels;
	int32_t rank;
	bool helper, uses_gpu;
	bool exited;  /* within the last minute; only the past can be captured */
	int64_t step; /* the one in progress, or NO_STEP */
};

struct member {
	uint32_t pid;
	char *job;
	int32_t rank;
	bool helper, uses_gpu, exited;
	bool leads;       /* it has its own start and end: by its steps, or by its own calls */
	bool listens;     /* its steps can only come from its launches, so these stay traced */
	bool collecting;  /* the capture's detail is switched on for it */
	bool moved;       /* to another job, since it was added */
	bool handed_over; /* its share was sent while others record on; it takes no more events */
	uint64_t chunks;  /* how many the capture had sent by then */
	int64_t step;
	uint64_t step_ns; /* its last step's length */
	uint64_t start_ns, end_ns;

	/* These belong to the session. */
	bool caught_up;                       /* what the history had of it has been taken */
	uint64_t first_launch, last_launch;   /* correlations */
	uint64_t timed_launches, device_work; /* that were kept; the first expect the second */
};

struct span {
	uint64_t start_ns, end_ns;
};

enum capture_origin {
	ORIGIN_REQUEST,
	ORIGIN_PROCESS, /* its members started it themselves */
	ORIGIN_AGENT,   /* --capture: everything in scope, with no cap */
};

struct capture {
	struct request *request;
	enum capture_origin origin;
	enum capture_state state;
	const char *code; /* why it was refused or failed, with `reason` */
	char reason[REQUEST_ERROR_BYTES];
	json_t *warnings;
	bool changed; /* since its status was last reported */

	VECTOR(struct member) members;
	VECTOR(struct span) pauses; /* the last one ends NEVER while it is paused */
	bool planned;               /* its targets are here */
	bool assigned;              /* it needs no word from the collector, or has had it */
	bool closed;                /* it has been ended early */
	bool has_preempted;         /* it has taken its members from other captures */
	uint64_t deadline_ns;       /* for its targets, then for the collector's word */
	uint64_t sent_ns, start_ns, end_ns;
	int64_t first_step;

	struct session *session; /* belongs to the machine's user */
	uint64_t events, chunks, bytes;
	struct capture *next;
};

enum verdict {
	VERDICT_DROP,
	VERDICT_KEEP,
	VERDICT_LATER,
};

/* Takes the request, even when it returns NULL. offset_ns is Unix less monotonic time. */
struct capture *capture__new(struct request *request, enum capture_origin origin, uint64_t now_ns,
			     uint64_t offset_ns);
void capture__free(struct capture *capture);

bool capture__matches(const struct capture *capture, const struct candidate *candidate);
bool capture__has_job(const struct capture *capture, const char *job); /* among its members */
/* Whether it keeps other captures from its members. Thread dumps and the past do not. */
bool capture__is_exclusive(const struct capture *capture);
/* The pointers are valid until the next member is added. NULL if absent, or out of memory. */
struct member *capture__member(const struct capture *capture, uint32_t pid);
struct member *capture__add(struct capture *capture, const struct candidate *candidate);
/* An exec may change it. Without memory the old one stays. */
void member__set_job(struct member *member, const char *job);
void capture__remove(struct capture *capture, struct member *member);

/* The member finished this step. Repeating a call is harmless. */
void capture__step(struct capture *capture, struct member *member, int64_t step, struct span time);
void capture__assign(struct capture *capture, int64_t first_step, uint64_t now_ns);
void capture__pause(struct capture *capture, bool paused, uint64_t now_ns);
bool capture__is_paused(const struct capture *capture);
/* Ends it at end_ns, unless it ends earlier. `why` completes "it ended early: ", or is NULL. */
void capture__close(struct capture *capture, uint64_t end_ns, const char *why);
void capture__reject(struct capture *capture, enum capture_state state, const char *code,
		     const char *format, ...) PRINTF(4);
void capture__warn(struct capture *capture, const char *format, ...) PRINTF(2);

/* Moves on to the state that it should have now, short of CAPTURE_DONE. */
void capture__advance(struct capture *capture, uint64_t now_ns);
/* Whether the member's detail should be switched on now. */
bool capture__wants(const struct capture *capture, const struct member *member, uint64_t now_ns);
/* The member's share of the capture. Either bound is NEVER while it is unknown. */
struct span capture__span(const struct capture *capture, const struct member *member);
/* When the process's share ends, or the capture if the process is no member. */
uint64_t capture__end_of(const struct capture *capture, uint32_t pid);
/* Judges an event; an instant has equal ends. No step before horizon_ns is still to be reported. */
enum verdict capture__judge(const struct capture *capture, const struct member *member,
			    struct span event, uint64_t horizon_ns);

#endif
