/*
 * feed.h - reads one process's marks ring (agent/inject/marks_ring.h) as untrusted input.
 *
 * Reading and delivering are apart. A sample needs the marks up to its time, so the ring is read in
 * the middle of other modules' work, where nothing may call into the recorder or the control.
 */
#ifndef LOCKSTEP_MARKS_FEED_H
#define LOCKSTEP_MARKS_FEED_H

#include "agent/inject/marks_ring.h"
#include "agent/marks/actions.h"
#include "agent/profiles/recorder.h"
#include "agent/rings/workload_names.h"

/* The process started or stopped a capture of itself. */
struct run_mark {
	char key[MARKS_MAX_RUN_BYTES + 1];
	uint64_t start_ns, end_ns;
	uint32_t serial, options;
	bool active;
};

struct feed_entry {
	const char *key, *value;
};

/* Set `names` as its header says, and zero the rest. */
struct feed {
	struct workload_names names;
	struct actions actions;
	VECTOR(struct run_mark) runs; /* the user takes these and empties it */
	VECTOR(struct feed_entry) metadata;
	uint64_t read_ns;                      /* every mark before this time has been read */
	uint64_t operators_ns, operators_step; /* when torch.profiler last began, or 0 */
	uint64_t last_operator_ns;             /* the latest end of one */
	bool damaged;

	/* These belong to feed.c. */
	VECTOR(struct event) events;
	struct tally losses;
	char *text;
	size_t text_bytes;
};

void feed__release(struct feed *feed);

void feed__read(struct feed *feed, struct ring_reader *ring, bool writer_gone);
/* One record, as feed__read() gets it from the ring. */
void feed__take(void *feed, const struct ring_record *record);
/* Hands over the events and losses that have been read. */
void feed__deliver(struct feed *feed, struct recorder *recorder);

typedef void (*event_visitor)(void *context, const struct event *event);

/* The metadata, as events just before end_ns. */
void feed__visit_metadata(struct feed *feed, uint64_t end_ns, event_visitor visit, void *context);
/* The actions that are still open, as if they ended at end_ns. */
void feed__visit_open(const struct feed *feed, uint64_t end_ns, event_visitor visit, void *context);

#endif
