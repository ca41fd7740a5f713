/*
 * recorder.h - where all sources put their events and losses. It sums them into one profile per job
 * and window, and shows them to its listeners, which record captures. Main thread only.
 */
#ifndef LOCKSTEP_RECORDER_H
#define LOCKSTEP_RECORDER_H

#include "agent/profiles/batch.h"

struct recorder_listener {
	void (*on_event)(void *context, const struct event *event);
	void (*on_loss)(void *context, const char *job, enum loss loss, uint64_t count);
	void *context;
};

/* Returns the innermost action that was open on the thread at that time, or NULL. */
typedef const char *(*action_finder)(void *context, const struct thread *thread, uint64_t time_ns);

/* `launch_ns` is 0 if the kernel's launch was not seen. */
typedef void (*kernel_watcher)(void *context, const struct event *kernel, uint64_t launch_ns);

struct recorder;

/* The first window starts at now_ns. Times here are monotonic. NULL when out of memory. */
struct recorder *recorder__new(struct pool *pool, struct outbox *outbox, uint64_t now_ns);
void recorder__free(struct recorder *recorder); /* accepts NULL; does not flush */

/* Copies the listener. It stays for the recorder's life. Returns 0 or -ENOMEM. */
int recorder__listen(struct recorder *recorder, const struct recorder_listener *listener);
/* From now on, samples, waits and launches that name no action get the one that `find` gives. */
void recorder__tag_actions(struct recorder *recorder, action_finder find, void *context);
/* For device work, which belongs to the action of its launch. NULL without one. */
const char *recorder__action_at(const struct recorder *recorder, const struct thread *thread,
				uint64_t time_ns);

/* A window's device work is added late and scaled. The one watcher sees each kernel as it comes. */
void recorder__watch_kernels(struct recorder *recorder, kernel_watcher watch, void *context);
void recorder__preview(const struct recorder *recorder, const struct event *event,
		       uint64_t launch_ns);

/* Never fails: what it cannot keep is counted. */
void recorder__add(struct recorder *recorder, const struct event *event);
/* With no subject the loss is the node's, and every job on the node shows it. */
void recorder__lose(struct recorder *recorder, const struct subject *subject, enum loss loss,
		    uint64_t count);

/* Copies the one annex. A window that is sent early, for its size, goes without. */
void recorder__annex(struct recorder *recorder, const struct batch_annex *annex);
/* The subject's job gets a message for this window even if it has no events. */
void recorder__mention(struct recorder *recorder, const struct subject *subject);

/* Sends what the window holds so far, to free its memory. */
void recorder__send_early(struct recorder *recorder);
/* Ends the window at now_ns and sends its profiles. */
void recorder__flush(struct recorder *recorder, uint64_t now_ns);

#endif
