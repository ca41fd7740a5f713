/* track.h - the events of one rank of a timeline, while they are analysed. Times are steady. */
#ifndef LOCKSTEP_REPORT_TRACK_H
#define LOCKSTEP_REPORT_TRACK_H

#include "collector/report/report.h"

/* A time over which a thread had one stack. */
struct stretch {
	int64_t start_ns, end_ns;
	const struct call *call;
	enum host_state state;
};

struct stretches {
	struct stretch *items;
	size_t count, capacity;
};

struct track_thread {
	struct call_spans spans;
	struct stretches ranges; /* what the spans become */
	struct stretches waits, samples;
	uint64_t launches, steps;
	bool helper;
};

struct track_launch {
	uint64_t correlation;
	uint32_t pid;
	int64_t start_ns, end_ns;
	const struct track_thread *thread;
};

enum work_kind {
	WORK_COMPUTE = 1,
	WORK_COMMUNICATION = 2,
	WORK_COPY = 4,
};

struct track_work {
	int64_t start_ns, end_ns;
	uint64_t correlation;
	uint32_t pid;
	enum work_kind kind;
};

struct track {
	struct report *report;
	struct report_rank *rank;
	struct table threads; /* of struct track_thread, by pid and tid */
	VECTOR(struct track_launch) launches;
	VECTOR(struct track_work) work;
	struct stretches windows, pauses; /* in which the device was traced, and was not */
	VECTOR(int64_t) updates;          /* the ends of the optimizer's steps */
	/* The thread that drives the training, then the other one that launches most; or NULL. */
	const struct track_thread *leaders[2];
};

/* Adds what the track shows to its rank and its report. */
void track__analyse(struct track *track);
void track__clear(struct track *track);

/* Explains the device's gaps. The work must be sorted by start, and the launches by id. */
void track__explain_gaps(struct track *track);
const struct track_launch *track__launch(const struct track *track, const struct track_work *work);

#endif
