/*
 * writer.h - turns a capture into tracks and events for any format. The files that share this
 * header run twice: once for the layout, when nothing is written, and once to write.
 */
#ifndef LOCKSTEP_TRACE_WRITER_H
#define LOCKSTEP_TRACE_WRITER_H

#include "collector/export/trace/format.h"
#include "collector/export/trace/layout.h"

/* A thread's slices that need not nest in each other. */
enum track_kind {
	TRACK_STEPS,
	TRACK_ACTIONS,
	TRACK_CALLS, /* launches and operators; it has the thread's own tid */
	TRACK_SAMPLES,
	TRACK_WAITS,
	TRACK_PAUSES,
	TRACK_GPU_WINDOWS,
	TRACK_KINDS,
};

/* Tracks of a device beside its streams. Kineto puts a stream's waits this far above it. */
#define STREAM_SYNC_OFFSET 1000000
#define STREAM_DEVICE_SYNCS 2000000
#define STREAM_MEMORY 2000001

struct track {
	struct trace_track shown;
	int32_t rank;
	bool nests;     /* by the way that it is made, so it needs no layout */
	bool described; /* to the format */
	struct layout_track layout;
};

/* A failure sets `err`, and writing goes on harmlessly until the caller looks. */
struct trace_writer {
	const struct trace_format *format;
	struct trace_file file;
	struct timeline *timeline;
	FILE *out;
	bool laying_out;
	struct trace_layout layout;
	struct trace_event event; /* the open one */

	struct table tracks;
	struct track lost; /* stands in for a track when memory has run out */
	uint32_t spare_tids;
	struct table imported_threads; /* by their file and the ids that they had in it */
	struct table collectives;      /* from a detail's text to a struct collective_detail */
	bool *flows_begun;             /* for each launch of the timeline */
	size_t *first_launches;        /* for each process, by its number: an index into those */
	struct bytes key, text;        /* for decoding JSON */
	int err;
};

/* An event of a chunk, with its times in job time. */
struct trace_item {
	const Wire__Batch *batch;
	const Wire__Event *event;
	const struct node_clock *clock;
	const struct timeline_thread *thread;
	const struct stack *stack;
	const char *name, *detail, *action;
	uint64_t start_ns, end_ns;
};

/*
 * Begins an event, and returns whether it is being written. If so the caller adds its arguments and
 * flows, and closes it. A slice gets `args.rank` here.
 */
bool trace_writer__open(struct trace_writer *writer, struct track *track, struct trace_event event);
void trace_writer__flow(struct trace_writer *writer, struct trace_flow flow);
void trace_writer__close(struct trace_writer *writer);

static inline void trace_writer__value(struct trace_writer *writer, const char *key,
				       struct trace_value value)
{
	writer->format->argument(&writer->file, &writer->event, key, value);
}

void trace_writer__unsigned(struct trace_writer *writer, const char *key, uint64_t value);
void trace_writer__signed(struct trace_writer *writer, const char *key, int64_t value);
void trace_writer__real(struct trace_writer *writer, const char *key, double value);
void trace_writer__text(struct trace_writer *writer, const char *key,
			const char *text); /* not "" */
void trace_writer__json(struct trace_writer *writer, const char *key, struct slice json);

/* In tracks.c. None returns NULL. */
struct track *trace_writer__track(struct trace_writer *writer, const struct timeline_thread *thread,
				  enum track_kind kind);
struct track *trace_writer__stream(struct trace_writer *writer,
				   const struct timeline_device *device, uint64_t stream);
/* For NULL, the process as a whole. */
struct track *trace_writer__named_track(struct trace_writer *writer,
					const struct timeline_process *process, const char *name);
struct track *trace_writer__lane(struct trace_writer *writer, struct track *track, uint32_t lane);
void trace_writer__describe_processes(struct trace_writer *writer);

/* In spans.c: a thread's samples, actions and steps. */
void trace_writer__spans(struct trace_writer *writer, struct timeline_thread *thread);
/* In events.c: every other event. */
void trace_writer__item(struct trace_writer *writer, const struct trace_item *item);

/* In collectives.c. With the duration of a kernel, the arguments include its bandwidth. */
void trace_writer__collective(struct trace_writer *writer,
			      const struct timeline_collective *collective, uint64_t duration_ns);
/* Ties the open slice to the same collective on the other ranks, if it is one. */
void trace_writer__link(struct trace_writer *writer, const struct trace_item *item);

/* In details.c: events that bring their category and arguments as JSON. */
bool trace_writer__open_detailed(struct trace_writer *writer, const struct trace_item *item,
				 struct track *track);
void trace_writer__foreign(struct trace_writer *writer, const struct trace_item *item);

#endif
