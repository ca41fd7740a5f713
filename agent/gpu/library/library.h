/*
 * library.h - the agent's end of liblockstep.so in one process: starts and stops its sessions, and
 * turns its records into joined events. Main thread only.
 */
#ifndef LOCKSTEP_LIBRARY_H
#define LOCKSTEP_LIBRARY_H

#include "agent/gpu/gpu_event.h"
#include "agent/gpu/library/clients.h"
#include "agent/gpu/modes.h"
#include "agent/gpu/windows/governor.h"
#include "agent/processes/resolver.h"

struct library;

struct library_options {
	struct pool *pool;
	struct recorder *recorder; /* for losses */
	struct process *process;
	const struct modes *modes;
	gpu_event_sink sink;
	void *context;
};

/* A stretch in which the library reports the launches. Times are 0 until they have come. */
struct library_session {
	uint64_t start_ns, end_ns;
	struct window_usage usage; /* what it has cost so far */
	uint64_t lag_ns;
	bool is_cut;
};

/* Returns 0, -ENOENT while the process has no ring, or logs the cause and returns -errno. */
int library__open(const struct library_options *options, struct library **out);
/* Accepts NULL. Hands on whatever is left, and leaves the library dormant. */
void library__close(struct library *library, bool process_gone);

/* The mode in force, whatever set it. */
enum gpu_mode library__mode(const struct library *library);
/* Whether it can trace for this purpose. After a failure it cannot, until library__forgive(). */
bool library__can_trace(const struct library *library, enum gpu_purpose purpose);
void library__forgive(struct library *library);
/* Leaves CUPTI to another client for good, and tells the user. Call it again if its hold grows. */
void library__give_way(struct library *library, const struct other_client *other);
/* Takes CUPTI's records back from our own use of torch.profiler, which has no need of them. */
void library__reclaim(struct library *library);

/* Comes before library__start() for a window. */
void library__plan_window(struct library *library, const struct window_plan *plan);
void library__start(struct library *library, enum gpu_purpose purpose, uint32_t stack_every,
		    uint64_t until_ns);
void library__adjust(struct library *library, uint32_t stack_every, uint64_t until_ns);
void library__stop(struct library *library);
bool library__is_tracing(const struct library *library);
/* Whether all that was started has ended and been handed on. */
bool library__is_idle(const struct library *library);
struct library_session library__session(const struct library *library);

/* A hit of the probe point. */
void library__add_stack(struct library *library, uint32_t correlation, const struct resolved *hit);
void library__drain(struct library *library);
/* Lets go of old launches, as a drain would. */
void library__trim(struct library *library, uint64_t now_ns);

#endif
