#include "collector/export/chrome_writer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "common/clock.h"
#include "common/macros.h"

/* Above every tid that Linux gives out. */
#define FIRST_SPARE_TID 5000000
#define SHORT_STACK_FRAMES 16
#define LANES_IN_ORDER 16

struct track_state {
	uint64_t tid;
	bool named;
};

struct stack_frame_key {
	const char *label;
	uint64_t parent; /* 0 for a root */
};

void chrome_writer__init(struct chrome_writer *writer, struct timeline *timeline, FILE *out)
{
	*writer = (struct chrome_writer){
		.out = out,
		.timeline = timeline,
		.tracks = TABLE(struct track_state),
		.stack_ids = TABLE(uint64_t),
	};
}

void chrome_writer__clear(struct chrome_writer *writer)
{
	table__clear(&writer->tracks);
	table__clear(&writer->stack_frames);
	table__clear(&writer->stack_ids);
}

static void write_escaped(struct chrome_writer *writer, const char *text)
{
	while (*text) {
		size_t plain = 0;

		while ((unsigned char)text[plain] >= ' ' && text[plain] != '"' &&
		       text[plain] != '\\' && text[plain] != 0x7f)
			plain++;
		fwrite(text, 1, plain, writer->out);
		text += plain;
		if (*text)
			fprintf(writer->out, "\\u%04x", (unsigned char)*text++);
	}
}

void chrome_writer__string(struct chrome_writer *writer, const char *text)
{
	fputc('"', writer->out);
	write_escaped(writer, text);
	fputc('"', writer->out);
}

/* Microseconds with three decimals, without passing through a double. */
static void write_time(struct chrome_writer *writer, const char *name, uint64_t ns)
{
	fprintf(writer->out, ",\"%s\":%llu.%03llu", name, ns / NS_PER_US, ns % NS_PER_US);
}

void chrome_writer__open(struct chrome_writer *writer, char phase, const char *category,
			 const char *name, struct track track, uint64_t time_ns)
{
	fprintf(writer->out, "%s\n{\"ph\":\"%c\",", writer->any_event ? "," : "", phase);
	writer->any_event = true;
	if (category) {
		fputs("\"cat\":", writer->out);
		chrome_writer__string(writer, category);
		fputc(',', writer->out);
	}
	fputs("\"name\":", writer->out);
	chrome_writer__string(writer, name);
	fprintf(writer->out, ",\"pid\":%u,\"tid\":%" PRIu64, track.pid, track.tid);
	write_time(writer, "ts", time_ns - writer->timeline->base_ns);
}

PRINTF(5)
static void describe(struct chrome_writer *writer, struct track track, const char *what,
		     const char *key, const char *format, ...)
{
	va_list args;
	char *text;
	int length;

	va_start(args, format);
	length = vasprintf(&text, format, args);
	va_end(args);
	if (length < 0) {
		writer->err = -ENOMEM;
		return;
	}
	chrome_writer__open(writer, 'M', NULL, what, track, writer->timeline->base_ns);
	fprintf(writer->out, ",\"args\":{\"%s\":", key);
	chrome_writer__string(writer, text);
	fputs("}}", writer->out);
	free(text);
}

static void place(struct chrome_writer *writer, struct track track, const char *what,
		  uint64_t index)
{
	chrome_writer__open(writer, 'M', NULL, what, track, writer->timeline->base_ns);
	fprintf(writer->out, ",\"args\":{\"sort_index\":%" PRIu64 "}}", index % INT32_MAX);
}

static void name_devices(struct chrome_writer *writer, const struct timeline_process *process,
			 const char *rank, uint64_t *order)
{
	table__each(struct timeline_device, device, &writer->timeline->devices) {
		struct track track = { .pid = device->trace_pid };

		if (device->process != process)
			continue;
		describe(writer, track, "process_name", "name", "%sGPU %u (pid %u on %s)", rank,
			 device->index, process->pid, process->node);
		describe(writer, track, "process_labels", "labels", "GPU %u", device->index);
		place(writer, track, "process_sort_index", (*order)++);
	}
}

void chrome_writer__name_processes(struct chrome_writer *writer)
{
	uint64_t order = 0;

	table__each(struct timeline_process, process, &writer->timeline->processes) {
		struct track track = { .pid = process->trace_pid };
		char rank[48] = "";

		if (process->rank >= 0)
			snprintf(rank, sizeof(rank), "rank %d%s: ", process->rank,
				 process->helper ? " helper" : "");
		describe(writer, track, "process_name", "name", "%s%s (pid %u on %s)", rank,
			 process->name, process->pid, process->node);
		describe(writer, track, "process_labels", "labels", "CPU");
		place(writer, track, "process_sort_index", order++);
		name_devices(writer, process, rank, &order);
	}
}

/* Returns the state of a track that has no name yet, or NULL after setting the track's tid. */
static struct track_state *get_unnamed(struct chrome_writer *writer, const void *owner,
				       uint64_t part, struct track *track)
{
	uint64_t key[] = { (uintptr_t)owner, part };
	struct track_state *state = table__get(&writer->tracks, key, sizeof(key));

	if (!state) {
		writer->err = -ENOMEM;
		return NULL;
	}
	if (state->named) {
		track->tid = state->tid;
		return NULL;
	}
	state->named = true;
	return state;
}

struct track chrome_writer__track(struct chrome_writer *writer,
				  const struct timeline_thread *thread, enum track_kind kind,
				  uint32_t lane)
{
	static const char *const suffixes[] = {
		[TRACK_STEPS] = " steps", [TRACK_ACTIONS] = " actions",
		[TRACK_CALLS] = "",       [TRACK_SAMPLES] = " CPU samples",
		[TRACK_WAITS] = " waits", [TRACK_CAPTURE] = " capture",
	};
	struct track track = { thread->process->trace_pid, 0, thread->process->rank };
	struct track_state *state =
		get_unnamed(writer, thread, (uint64_t)lane * TRACK_KINDS + kind, &track);

	if (!state)
		return track;
	if (kind == TRACK_CALLS && thread->tid && thread->tid < FIRST_SPARE_TID)
		state->tid = thread->tid;
	else
		state->tid = FIRST_SPARE_TID + writer->spare_tids++;
	track.tid = state->tid;
	if (thread->tid)
		describe(writer, track, "thread_name", "name", "thread %u (%s)%s", thread->tid,
			 thread->name, suffixes[kind]);
	else
		describe(writer, track, "thread_name", "name", "process%s", suffixes[kind]);
	place(writer, track, "thread_sort_index",
	      ((uint64_t)thread->tid * TRACK_KINDS + kind) * LANES_IN_ORDER +
		      MIN(lane, LANES_IN_ORDER - 1));
	return track;
}

struct track chrome_writer__stream(struct chrome_writer *writer,
				   const struct timeline_device *device, uint64_t stream)
{
	struct track track = { device->trace_pid, stream, device->process->rank };
	struct track_state *state = get_unnamed(writer, device, stream, &track);

	if (state) {
		state->tid = stream;
		if (stream == STREAM_MEMORY || stream == STREAM_DEVICE_SYNCS)
			describe(writer, track, "thread_name", "name", "%s",
				 stream == STREAM_MEMORY ? "memory" : "synchronisations");
		else if (stream / STREAM_SYNC_OFFSET == 1)
			describe(writer, track, "thread_name", "name",
				 "stream %" PRIu64 " synchronisations",
				 stream % STREAM_SYNC_OFFSET);
		else
			describe(writer, track, "thread_name", "name", "stream %" PRIu64, stream);
		place(writer, track, "thread_sort_index", stream);
	}
	return track;
}

/* The id in `stackFrames` of the stack's leaf. */
static uint64_t number_stack(struct chrome_writer *writer, const struct stack *stack)
{
	uintptr_t identity = (uintptr_t)stack;
	uint64_t *id = table__get(&writer->stack_ids, &identity, sizeof(identity));

	if (id && *id)
		return *id;
	for (size_t i = 0; id && i < stack->depth; i++) {
		struct stack_frame_key key = { stack->frames[i]->label, *id };
		void *node = table__get(&writer->stack_frames, &key, sizeof(key));

		if (node)
			*id = table__number(node) + 1;
		else
			id = NULL;
	}
	if (!id)
		writer->err = -ENOMEM;
	return id ? *id : 0;
}

/* Whole stacks on every event would multiply the file's size, and not every viewer reads `sf`. */
static void write_short_stack(struct chrome_writer *writer, const struct stack *stack)
{
	bool python_only = stack__python_leaf(stack);
	const char *labels[SHORT_STACK_FRAMES];
	size_t count = 0;

	for (size_t i = stack->depth; i-- && count < SHORT_STACK_FRAMES;)
		if (!python_only || stack->frames[i]->kind == WIRE__FRAME_KIND__FRAME_PYTHON ||
		    stack->frames[i]->kind == WIRE__FRAME_KIND__FRAME_MARK)
			labels[count++] = stack->frames[i]->label;
	fputs(",\"stack\":\"", writer->out);
	while (count--) {
		write_escaped(writer, labels[count]);
		fputc(count ? ';' : '"', writer->out);
	}
}

void chrome_writer__slice(struct chrome_writer *writer, const char *category, const char *name,
			  struct track track, uint64_t start_ns, uint64_t end_ns,
			  const struct stack *stack)
{
	bool has_stack = stack && stack->depth;

	chrome_writer__open(writer, 'X', category, name, track, start_ns);
	write_time(writer, "dur", end_ns - start_ns);
	if (has_stack)
		fprintf(writer->out, ",\"sf\":\"%" PRIu64 "\"", number_stack(writer, stack));
	if (track.rank >= 0)
		fprintf(writer->out, ",\"args\":{\"rank\":%d", track.rank);
	else
		fputs(",\"args\":{\"rank\":null", writer->out);
	if (has_stack)
		write_short_stack(writer, stack);
}

void chrome_writer__end_slice(struct chrome_writer *writer)
{
	fputs("}}", writer->out);
}

void chrome_writer__text_arg(struct chrome_writer *writer, const char *name, const char *text)
{
	if (!text[0])
		return;
	fprintf(writer->out, ",\"%s\":", name);
	chrome_writer__string(writer, text);
}

void chrome_writer__stack_frames(struct chrome_writer *writer)
{
	vector__each(node, &writer->stack_frames.values) {
		const struct stack_frame_key *key = table__key(*node);
		uint32_t id = table__number(*node) + 1;

		fprintf(writer->out, "%s\n\"%u\":{\"name\":", id > 1 ? "," : "", id);
		chrome_writer__string(writer, key->label);
		if (key->parent)
			fprintf(writer->out, ",\"parent\":\"%" PRIu64 "\"", key->parent);
		fputc('}', writer->out);
	}
}
