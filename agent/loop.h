/* loop.h - gives modules their turns on the main thread. Times are monotonic. */
#ifndef LOCKSTEP_LOOP_H
#define LOCKSTEP_LOOP_H

#include <stdint.h>

#define LOOP_NEVER UINT64_MAX

/* Any callback may be NULL. Modules are called in the order in which they were added. */
struct loop_module {
	/* The BPF programs are loaded; no process is known yet. An error ends the agent. */
	int (*start)(void *context);
	/*
	 * Called on every turn, after the kernel's rings are drained, so it must be cheap when
	 * nothing is due. Returns the time of the next turn that it needs, or LOOP_NEVER.
	 */
	uint64_t (*tick)(void *context, uint64_t now_ns);
	/* The window ends at now_ns: hand the recorder what belongs in it. */
	void (*flush)(void *context, uint64_t now_ns);
	/* The agent is stopping: detach. A drain, a flush and every process's on_exit follow. */
	void (*stop)(void *context);
	void *context;
};

struct loop;

/* Functions that return int give 0 or -errno. */
int loop__new(struct loop **out);
void loop__free(struct loop *loop); /* accepts NULL */

int loop__add(struct loop *loop, const struct loop_module *module); /* copies it */
/* Starts a turn whenever fd is readable, after calling `ready` if that is not NULL. */
int loop__watch(struct loop *loop, int fd, void (*ready)(void *context), void *context);

/* For the pipeline: each calls every module. */
int loop__start(struct loop *loop);
uint64_t loop__tick(struct loop *loop, uint64_t now_ns); /* returns the earliest deadline */
void loop__flush(struct loop *loop, uint64_t now_ns);
void loop__stop(struct loop *loop);
/* Sleeps until the deadline or a watched fd. */
int loop__wait(struct loop *loop, uint64_t deadline_ns);

#endif
