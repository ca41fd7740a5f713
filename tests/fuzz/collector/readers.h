/* readers.h - asks a store for everything that a user can ask of a job. */
#ifndef LOCKSTEP_FUZZ_READERS_H
#define LOCKSTEP_FUZZ_READERS_H

#include "collector/store/store.h"
#include "tests/unit/collector/batches.h"

/* A new store in the scratch folder. */
struct store *readers__new_store(const char *name);
/* A profile window, or with a capture its one chunk, that has every kind of the job "job". */
struct batch *readers__sample(const char *capture, int32_t rank);

/* "PATH?NAME=VALUE&...", with no escapes. It changes the text. A JSON reply must be valid. */
void readers__get(struct store *store, char *url);
/* Such URLs, one for each route and format, ending in NULL. */
extern const char *const readers__urls[];
/* A third of them, chosen by the number. */
void readers__get_some(struct store *store, size_t choice);

#endif
