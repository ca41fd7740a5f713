/*
 * activities.h - CUPTI's activity records: a fixed pool of buffers for it to fill, and their
 * contents into the ring. CUPTI calls in on any thread; these functions are for one.
 */
#ifndef LOCKSTEP_INJECT_ACTIVITIES_H
#define LOCKSTEP_INJECT_ACTIVITIES_H

#include "agent/inject/loader.h"
#include "agent/inject/writer.h"

/* After a failure nothing is left enabled. Both pointers must stay valid for good. */
CUptiResult activities__start(const struct cupti *cupti, struct writer *writer);
/* Registers the callbacks again, after someone else has replaced them. */
CUptiResult activities__claim(void);
/* Adds synchronisations and allocations, until the stop. It may be repeated. */
void activities__add_capture_kinds(void);
/* Work launched after this has no record. */
void activities__stop(void);
/* Collects finished records. `forced` also takes unfinished ones, which are counted as untimed. */
void activities__flush(bool forced);
/* Whether CUPTI still holds a buffer. */
bool activities__pending(void);
/* In a forked child. */
void activities__forget(void);

#endif
