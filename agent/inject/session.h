/*
 * session.h - one stretch of holding CUPTI: subscribing, tracing, draining and letting go. A
 * process has one at a time. Any of these may block inside CUPTI, so only the library's thread
 * calls them.
 */
#ifndef LOCKSTEP_INJECT_SESSION_H
#define LOCKSTEP_INJECT_SESSION_H

#include "agent/inject/loader.h"
#include "agent/inject/writer.h"

/* Loads CUPTI if need be. After a failure nothing of it is held. */
bool session__start(struct writer *writer, enum gpu_purpose purpose, struct failure *failure);
/* Passes finished records on. Returns false once the session has outlived its lease. */
bool session__poll(enum gpu_purpose purpose);
/* Waits a bounded time for launched work to finish; less once *exiting is set. */
void session__stop(uint32_t *exiting);
/* In a forked child, which cannot use a CUPTI that its parent had started. */
void session__forget(void);

#endif
