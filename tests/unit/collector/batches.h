/* batches.h - builds an agent's messages without an agent. Aborts when memory runs out. */
#ifndef LOCKSTEP_TESTS_BATCHES_H
#define LOCKSTEP_TESTS_BATCHES_H

#include <stdbool.h>

#include "collector/store/store.h"
#include "common/wire.pb-c.h"

#define BATCH_START_NS 1700000000000000000ULL

/* What is left zero gets the value in its comment. */
struct batch_header {
	const char *node;   /* "node0" */
	const char *job;    /* "job" */
	uint64_t agent_run; /* 1 */
	uint64_t sequence;  /* 1 */
	uint64_t start_ns;  /* BATCH_START_NS */
	uint64_t end_ns;    /* ten seconds after the start */

	const char *capture; /* makes it a timeline chunk instead of a profile */
	uint32_t chunk;
	bool last;
};

struct batch_thread {
	uint32_t pid, tid;
	int32_t rank;
	uint32_t world_size;
	bool helper;
	const char *name; /* of the thread, and of its process when that is new; "python" */
};

struct batch;

struct batch *batch__new(struct batch_header header);
void batch__free(struct batch *batch);

/* Each of these returns an index into the batch's tables. */
uint32_t batch__string(struct batch *batch, const char *text);
uint32_t batch__thread(struct batch *batch, struct batch_thread thread);
/*
 * Takes frames in the collapsed form, root first and without the thread:
 * "[truncated];main;step (/src/train.py:7);unk_libm.so@0x10;mkl_[s];[GIL wait];schedule_[k]".
 * A Python function is defined at its line rounded down to ten. "\\;" is a ';' within a name.
 */
uint32_t batch__stack(struct batch *batch, const char *frames);

/* The caller may fill in more of what these return. A total's events last 10 ms each. */
Wire__Total *batch__total(struct batch *batch, Wire__Kind kind, uint32_t thread, const char *frames,
			  uint64_t count);
Wire__Event *batch__event(struct batch *batch, Wire__Kind kind, uint32_t thread, const char *frames,
			  int64_t start_ns, uint64_t duration_ns);
Wire__Loss *batch__loss(struct batch *batch, const char *name, uint64_t count);
void batch__shape(struct batch *batch, Wire__Event *event, const uint32_t grid[3],
		  const uint32_t block[3]);

/* Zeroed memory that lives as long as the batch, for parts that the caller makes itself. */
void *batch__allocate(struct batch *batch, size_t bytes);

/* The message so far, valid until the batch changes. */
Wire__Batch *batch__wire(struct batch *batch);
/* Encodes it, adds it to the store and frees it. Returns what store__add() returned. */
int batch__store(struct batch *batch, struct store *store);

#endif
