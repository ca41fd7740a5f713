/* batch.h - turns totals or events into messages with tables of their own. Main thread only. */
#ifndef LOCKSTEP_BATCH_H
#define LOCKSTEP_BATCH_H

#include "agent/profiles/event.h"
#include "agent/profiles/outbox.h"
#include "agent/profiles/tally.h"
#include "common/durations.h"

/* Mirrors wire.proto's Total. */
struct total_key {
	const struct thread *thread;
	const struct stack *stack;
	const char *name, *action;
	uint64_t kind;
	const char *detail;
};

struct total {
	struct total_key key;
	uint64_t count, bytes, seen_ns;
	double weight, duration_ns;
	struct durations durations;
	uint64_t longest_ns;
	Wire__Range range; /* of a gauge */
};

struct batch;
struct tables;

/* Adds to a profile's first message. It may be called again, if that was too large. */
struct batch_annex {
	void (*write)(void *context, const struct batch *batch, struct tables *tables,
		      Wire__Profile *profile);
	void *context;
};

struct batch {
	struct pool *pool;
	struct outbox *outbox;
	const char *job;
	uint64_t start_ns, end_ns; /* monotonic */
	struct tally *losses;      /* emptied once they are sent; gains what could not be */

	/* A timeline has a capture and events. A profile has totals. */
	const char *capture;
	const struct event *events;
	const struct total *const *totals;
	size_t count;
	bool last;
	struct batch_annex annex; /* may be all zeros */

	uint32_t chunk; /* the next chunk's number, advanced by each message sent */
	uint64_t bytes; /* sent */
};

/* Sends as many messages as the size limit calls for. */
void batch__send(struct batch *batch);

#endif
