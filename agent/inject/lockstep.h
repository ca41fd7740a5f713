/*
 * lockstep.h - tells the profiler about steps and named actions, and starts captures from inside a
 * program. Link with -llockstep. The library needs only libc, and these calls load neither CUDA nor
 * CUPTI. With no agent they do no harm.
 *
 * Any thread may call, but no signal handler. Strings are copied. Functions that return int give 0
 * or a negative errno. A forked child begins afresh: at step 0, with no action and no capture.
 */
#ifndef LOCKSTEP_H
#define LOCKSTEP_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LOCKSTEP_API_VERSION 1
#define LOCKSTEP_CAPTURE_ID_BYTES 97 /* with the NUL */

/* Options of lockstep_start(). */
#define LOCKSTEP_WITH_STACK 1U /* a stack for every launch */

/* The library's LOCKSTEP_API_VERSION. Later versions only add to this header. */
int lockstep_api_version(void);

/* Ends a step and begins the next. Step 0 begins when the library is loaded. */
void lockstep_step(void);

/* Begins an action on this thread and returns its handle, which is never 0. */
uint64_t lockstep_action_start(const char *name);
/* Ends it, on any thread. -ENOENT if it is not open. */
int lockstep_action_stop(uint64_t action);

/*
 * Starts a capture of this process, and closes any other that has it. The processes of a job share
 * the capture that they start with the same run_id: any text, or NULL. Repeating a start changes
 * nothing, and returns -EALREADY.
 */
int lockstep_start(const char *run_id, unsigned int options);
/* With NULL, stops whichever was started. -ENOENT if none was; -EINVAL if it has another id. */
int lockstep_stop(const char *run_id);
/* 1 while a capture records this process, whoever started it; else 0. */
int lockstep_is_active(void);
/* The id of the last capture that this process started. -ENOENT with none, or with no agent. */
int lockstep_capture_id(char id[LOCKSTEP_CAPTURE_ID_BYTES]);

/*
 * Adds an entry to every trace of this process from now on, or replaces one. -E2BIG if key and
 * value have over 16,000 bytes; -ENOSPC after 128 keys.
 */
int lockstep_add_metadata(const char *key, const char *value);

#ifdef __cplusplus
}
#endif

#endif
