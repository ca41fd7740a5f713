/*
 * machine.h - the capture state machine: it admits requests, keeps captures apart, moves each one
 * along and says what to report. It has no I/O and no clock of its own. One thread.
 */
#ifndef LOCKSTEP_MACHINE_H
#define LOCKSTEP_MACHINE_H

#include "agent/captures/capture.h"

/* None of these may call back into the machine, but for capture__*() on the capture given. */
struct machine_ops {
	/* Fills *out with the process after *cursor, which starts NULL; false after the last. */
	bool (*next_candidate)(void *context, void **cursor, struct candidate *out);
	/* member->collecting has changed. */
	void (*collect)(void *context, struct capture *capture, const struct member *member);
	/* A turn for a capture that may have something to record. */
	void (*record)(void *context, struct capture *capture);
	/* Its time is over. Returns false to wait for late events, which `force` forbids. */
	bool (*finish)(void *context, struct capture *capture, bool force);
	/* It is about to be freed. */
	void (*release)(void *context, struct capture *capture);
	/* A message for the status topic. */
	void (*report)(void *context, const json_t *status);
	/* What a restarted agent must know has changed: the argument of machine__recall(). */
	void (*remember)(void *context, const json_t *memory);
	/* A `mode` request for this node. Returns the status that answers it. */
	json_t *(*set_mode)(void *context, const struct request *request);
	/* As `finish`, for one member that has stopped while others record on. */
	bool (*hand_over)(void *context, struct capture *capture, struct member *member,
			  bool force);
};

struct machine;

/* All three arguments must outlive it. Requests sent before now_ns count as replays. */
struct machine *machine__new(const char *node, const struct machine_ops *ops, void *context,
			     uint64_t now_ns, uint64_t offset_ns);
void machine__free(struct machine *machine); /* accepts NULL */
void machine__recall(struct machine *machine, const json_t *memory);

/* The time for the calls that follow: monotonic, and Unix time less that. */
void machine__set_time(struct machine *machine, uint64_t now_ns, uint64_t offset_ns);

/* A message from the control topic; sent_ns is Unix time. */
void machine__receive(struct machine *machine, const void *text, size_t bytes, uint64_t sent_ns);
/* Starts a capture of everything in scope that lasts until the agent stops. 0 or -ENOMEM. */
int machine__capture_all(struct machine *machine, const char *id);
/*
 * A process started a capture of itself at time_ns; it pre-empts. Processes that give the same id
 * share the capture, each with its own bounds. Takes the request.
 */
void machine__enter(struct machine *machine, struct request *request,
		    const struct candidate *process, uint64_t time_ns);
void machine__leave(struct machine *machine, const char *id, uint32_t pid, uint64_t time_ns);

/* A process has started, or has become another program. */
void machine__consider(struct machine *machine, const struct candidate *process);
void machine__exit(struct machine *machine, uint32_t pid);

/* Returns the time of the next turn that it needs, or NEVER. */
uint64_t machine__tick(struct machine *machine);
/* The agent is stopping. What has begun is closed and kept; the rest is left for its next run. */
void machine__shut_down(struct machine *machine);

/* The captures that are not over, linked by `next`. */
struct capture *machine__captures(const struct machine *machine);

#endif
