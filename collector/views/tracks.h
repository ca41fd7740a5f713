/*
 * tracks.h - a stretch of a capture's events, sorted into tracks, in bounded memory. When there are
 * too many, the shortest become shares of busy time. Times count from the capture's start.
 */
#ifndef LOCKSTEP_TRACKS_H
#define LOCKSTEP_TRACKS_H

#include "collector/analysis/timeline.h"

#define TRACK_BUCKETS 1024

/* In the order shown. */
enum track_kind {
	TRACK_STEPS,
	TRACK_ACTIONS,
	TRACK_STREAM,
	TRACK_COLLECTIVES,
	TRACK_SAMPLES,
	TRACK_THREAD, /* operators and driver calls */
	TRACK_WAITS,
};

struct track {
	const struct timeline_process *process;
	enum track_kind kind;
	uint32_t device;
	uint64_t id; /* of the stream or the thread */
	const char *thread;
	float *busy; /* NULL, or for each bucket the share that the events left out cover */
};

struct slice {
	struct track *track;
	int64_t start_ns, duration_ns;
	const char *name, *category;
	const struct stack *stack;
	uint64_t bytes;
};

struct tracks {
	/* The caller sets these, and zeroes the rest. */
	VECTOR(int32_t) ranks; /* -1 stands for the processes that have none */
	bool host;             /* adds threads' operators, calls and waits, and helper processes */
	int64_t from_ns, to_ns;
	size_t max_slices;

	struct table tracks;         /* of struct track, by rank */
	VECTOR(struct slice) slices; /* by start, the longer first */
	uint64_t merged;             /* events that are only in `busy` */
	int64_t shortest_ns;         /* of those that are not */
};

/* What it fills in points into the timeline. Returns 0 or -errno. */
int tracks__load(struct tracks *tracks, struct store *store, struct timeline *timeline);
void tracks__clear(struct tracks *tracks);

#endif
