/* chrome_writer.h - the syntax of trace events, shared by the files that write a Chrome trace. */
#ifndef LOCKSTEP_CHROME_WRITER_H
#define LOCKSTEP_CHROME_WRITER_H

#include "collector/analysis/timeline.h"

/* A viewer needs the slices of a track to nest, so each of these is a track of its own. */
enum track_kind {
	TRACK_STEPS,
	TRACK_ACTIONS,
	TRACK_CALLS, /* launches and operators; it has the thread's own tid */
	TRACK_SAMPLES,
	TRACK_WAITS,
	TRACK_CAPTURE, /* pauses and GPU windows */
	TRACK_KINDS,
};

/* Tracks of a device beside its streams. Kineto puts a stream's waits this far above it. */
#define STREAM_SYNC_OFFSET 1000000
#define STREAM_DEVICE_SYNCS 2000000
#define STREAM_MEMORY 2000001

struct track {
	uint32_t pid;
	uint64_t tid; /* a stream, on a device */
	int32_t rank;
};

/* A failed allocation sets `err`, and writing goes on harmlessly until the caller looks. */
struct chrome_writer {
	FILE *out;
	struct timeline *timeline;
	struct table tracks;
	struct table stack_frames;
	struct table stack_ids;
	uint32_t spare_tids;
	bool any_event;
	int err;
};

void chrome_writer__init(struct chrome_writer *writer, struct timeline *timeline, FILE *out);
void chrome_writer__clear(struct chrome_writer *writer);

/* These name a track when it is first asked for, so call them between events. */
struct track chrome_writer__track(struct chrome_writer *writer,
				  const struct timeline_thread *thread, enum track_kind kind,
				  uint32_t lane);
struct track chrome_writer__stream(struct chrome_writer *writer,
				   const struct timeline_device *device, uint64_t stream);
void chrome_writer__name_processes(struct chrome_writer *writer);

/* Opens an event, up to its time. The caller adds members and the closing brace. */
void chrome_writer__open(struct chrome_writer *writer, char phase, const char *category,
			 const char *name, struct track track, uint64_t time_ns);
/*
 * Opens a slice and its args, with the stack if it is not NULL. The caller adds args, each after
 * a comma, and calls chrome_writer__end_slice().
 */
void chrome_writer__slice(struct chrome_writer *writer, const char *category, const char *name,
			  struct track track, uint64_t start_ns, uint64_t end_ns,
			  const struct stack *stack);
void chrome_writer__end_slice(struct chrome_writer *writer);
void chrome_writer__text_arg(struct chrome_writer *writer, const char *name, const char *text);
void chrome_writer__string(struct chrome_writer *writer, const char *text); /* valid UTF-8 */
/* The members of `stackFrames` for the stacks written so far. */
void chrome_writer__stack_frames(struct chrome_writer *writer);

/* In chrome_spans.c: a thread's samples, actions and steps. */
void chrome_writer__spans(struct chrome_writer *writer, struct timeline_thread *thread);
/* In chrome_collectives.c. With the duration of a kernel, they include its bandwidth. */
void chrome_writer__collective_args(struct chrome_writer *writer,
				    const struct timeline_collective *collective,
				    uint64_t duration_ns);
/* In chrome_events.c: a store_visitor for all other events; its context is the writer. */
int chrome_writer__chunk(const Wire__Batch *batch, void *context);

#endif
