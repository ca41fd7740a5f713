/* chunker.h - packs one file's events into the messages of a capture. One thread per handle. */
#ifndef LOCKSTEP_IMPORT_CHUNKER_H
#define LOCKSTEP_IMPORT_CHUNKER_H

#include "collector/analysis/calls.h"
#include "collector/import/draft.h"

struct chunker;

/* Gets each message, encoded as `data`. Returns 0 or -errno. */
typedef int (*chunk_sink)(void *context, const Wire__Batch *batch, const void *data, size_t bytes);

/* An event, with what its indexes will stand for. The strings may be NULL. */
struct chunk_item {
	Wire__Event event; /* its start is a Unix time */
	uint32_t pid, tid;
	const char *name, *detail;
	const struct call *call;
	const uint32_t *grid, *block;
};

/* Keeps its arguments. NULL when out of memory. */
struct chunker *chunker__open(const char *job, const struct draft *draft, chunk_sink sink,
			      void *context);
void chunker__free(struct chunker *chunker); /* accepts NULL */

/* These return 0 or -errno. */
int chunker__add(struct chunker *chunker, const struct chunk_item *item);
int chunker__flush(struct chunker *chunker, bool last);

#endif
