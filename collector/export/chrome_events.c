/* chrome_events.c - the events that are written as they are read, in any order. */
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "collector/export/chrome_writer.h"

struct item {
	const Wire__Event *event;
	const struct timeline_thread *thread;
	const struct stack *stack;
	const char *name, *detail, *action;
	uint64_t start_ns, end_ns;
};

static void open_slice(struct chrome_writer *writer, const struct item *item, const char *category,
		       const char *name, struct track track)
{
	chrome_writer__slice(writer, category, name, track, item->start_ns, item->end_ns,
			     item->stack);
	chrome_writer__text_arg(writer, "action", item->action);
	if (item->event->weight > 0 && item->event->weight != 1)
		fprintf(writer->out, ",\"weight\":%.6g", item->event->weight);
}

static void write_shape(FILE *out, const char *name, size_t count, const uint32_t *sizes)
{
	if (count)
		fprintf(out, ",\"%s\":[%u,%u,%u]", name, sizes[0], sizes[1], sizes[2]);
}

static void write_gpu_args(FILE *out, const struct item *item)
{
	const Wire__Event *event = item->event;

	if (event->correlation)
		fprintf(out, ",\"correlation\":%" PRIu64 ",\"cupti correlation\":%" PRIu64,
			timeline_process__flow(item->thread->process, event->correlation),
			event->correlation);
	write_shape(out, "grid", event->n_grid, event->grid);
	write_shape(out, "block", event->n_block, event->block);
	if (event->n_grid)
		fprintf(out, ",\"shared memory\":%u", event->shared_bytes);
	if (event->graph)
		fprintf(out, ",\"graph id\":%u", event->graph);
}

/* Writes one end of an arrow, if the trace has the other. */
static void write_flow(struct chrome_writer *writer, const struct item *item, struct track track,
		       bool is_start)
{
	const struct timeline_process *process = item->thread->process;
	uint64_t correlation = item->event->correlation;

	if (!correlations__has(is_start ? &process->executed : &process->launched, correlation))
		return;
	chrome_writer__open(writer, is_start ? 's' : 'f', "ac2g", "ac2g", track, item->start_ns);
	fprintf(writer->out, ",\"id\":%" PRIu64 "%s}", timeline_process__flow(process, correlation),
		is_start ? "" : ",\"bp\":\"e\"");
}

static void write_launch(struct chrome_writer *writer, const struct item *item)
{
	struct track track = chrome_writer__track(writer, item->thread, TRACK_CALLS, 0);

	open_slice(writer, item, strncmp(item->name, "cuda", 4) ? "cuda_driver" : "cuda_runtime",
		   item->name, track);
	write_gpu_args(writer->out, item);
	/* Not "stream": Kineto's readers take an event with that to be device work. */
	fprintf(writer->out, ",\"stream handle\":%" PRIu64, item->event->stream);
	if (item->event->bytes)
		fprintf(writer->out, ",\"bytes\":%" PRIu64, item->event->bytes);
	chrome_writer__end_slice(writer);
	write_flow(writer, item, track, true);
}

/* Not "cuda_driver": the library reports the launch of a copy as that, inside this slice. */
static void write_sync(struct chrome_writer *writer, const struct item *item)
{
	open_slice(writer, item, "blocking_call", item->name,
		   chrome_writer__track(writer, item->thread, TRACK_CALLS, 0));
	if (item->event->bytes)
		fprintf(writer->out, ",\"bytes\":%" PRIu64, item->event->bytes);
	chrome_writer__end_slice(writer);
}

static void write_collective(struct chrome_writer *writer, const struct item *item)
{
	const struct timeline_collective call = { item->name, item->detail, item->event->number,
						  item->event->bytes };

	open_slice(writer, item, "collective", item->name,
		   chrome_writer__track(writer, item->thread, TRACK_CALLS, 0));
	chrome_writer__collective_args(writer, &call, 0);
	chrome_writer__end_slice(writer);
}

static void write_transfer_args(struct chrome_writer *writer, const struct item *kernel)
{
	const Wire__Event *event = kernel->event;
	const struct timeline_collective *transfer =
		table__find(&kernel->thread->process->transfers, &event->correlation,
			    sizeof(event->correlation));

	if (transfer && event->kind == WIRE__KIND__KIND_KERNEL)
		chrome_writer__collective_args(writer, transfer, event->duration_ns);
}

static void write_device_work(struct chrome_writer *writer, const struct item *item,
			      const char *category)
{
	const Wire__Event *event = item->event;
	struct track track = chrome_writer__stream(
		writer, timeline__device(writer->timeline, item->thread->process, event->device),
		event->stream);

	open_slice(writer, item, category, item->name, track);
	fprintf(writer->out, ",\"device\":%u,\"context\":%u,\"stream\":%" PRIu64, event->device,
		event->context, event->stream);
	write_gpu_args(writer->out, item);
	write_transfer_args(writer, item);
	if (event->kind == WIRE__KIND__KIND_KERNEL)
		fprintf(writer->out, ",\"registers per thread\":%u", event->registers);
	else
		fprintf(writer->out, ",\"bytes\":%" PRIu64, event->bytes);
	if (event->kind != WIRE__KIND__KIND_KERNEL && event->duration_ns)
		fprintf(writer->out, ",\"memory bandwidth (GB/s)\":%.6g",
			(double)event->bytes / (double)event->duration_ns);
	chrome_writer__end_slice(writer);
	write_flow(writer, item, track, false);
}

static void open_on_device(struct chrome_writer *writer, const struct item *item,
			   const char *category, uint64_t stream)
{
	const struct timeline_device *device =
		timeline__device(writer->timeline, item->thread->process, item->event->device);

	open_slice(writer, item, category, item->name,
		   chrome_writer__stream(writer, device, stream));
	fprintf(writer->out, ",\"device\":%u,\"context\":%u", item->event->device,
		item->event->context);
}

/* Waits for an event or a whole context have no stream, which Kineto writes as -1. */
static void write_device_sync(struct chrome_writer *writer, const struct item *item)
{
	uint64_t stream = item->event->stream;
	bool has_stream = stream < STREAM_SYNC_OFFSET;

	open_on_device(writer, item, "cuda_sync",
		       has_stream ? stream + STREAM_SYNC_OFFSET : STREAM_DEVICE_SYNCS);
	chrome_writer__text_arg(writer, "cuda_sync_kind", item->name);
	fprintf(writer->out, ",\"stream\":%" PRId64, has_stream ? (int64_t)stream : -1);
	chrome_writer__end_slice(writer);
}

static void write_allocation(struct chrome_writer *writer, const struct item *item)
{
	open_on_device(writer, item, "gpu_memory", STREAM_MEMORY);
	fprintf(writer->out, ",\"bytes\":%" PRIu64 ",\"address\":\"0x%" PRIx64 "\"",
		item->event->bytes, (uint64_t)item->event->number);
	chrome_writer__end_slice(writer);
}

/* The detail is {"cat": ..., "args": {...}}. The workload wrote it, so it is parsed, not pasted. */
static void write_operator(struct chrome_writer *writer, const struct item *item)
{
	struct track track = chrome_writer__track(writer, item->thread, TRACK_CALLS, 0);
	json_t *detail = json_loads(item->detail, 0, NULL), *value;
	const char *category = json_string_value(json_object_get(detail, "cat")), *key;

	if (category && !strcmp(category, "cpu_instant_event")) {
		chrome_writer__open(writer, 'i', category, item->name, track, item->start_ns);
		fprintf(writer->out, ",\"s\":\"t\",\"args\":{\"thread\":%u", item->thread->tid);
	} else {
		open_slice(writer, item, category ?: "cpu_op", item->name, track);
	}
	json_object_foreach(json_object_get(detail, "args"), key, value) {
		fputc(',', writer->out);
		chrome_writer__string(writer, key);
		fputc(':', writer->out);
		json_dumpf(value, writer->out, JSON_COMPACT | JSON_ENCODE_ANY);
	}
	if (!json_is_object(detail))
		chrome_writer__text_arg(writer, "detail", item->detail);
	chrome_writer__end_slice(writer);
	json_decref(detail);
}

static void write_plain(struct chrome_writer *writer, const struct item *item, enum track_kind kind,
			uint32_t lane, const char *category, const char *name)
{
	open_slice(writer, item, category, name,
		   chrome_writer__track(writer, item->thread, kind, lane));
	chrome_writer__end_slice(writer);
}

/* A counter is known by its name, which therefore says whose index the number is. */
static void write_device_state(struct chrome_writer *writer, const struct item *item)
{
	struct track track = { .pid = item->thread->process->trace_pid };
	bool is_gauge = item->event->kind == WIRE__KIND__KIND_GAUGE;
	char *name;

	if (asprintf(&name, "NVML GPU %u %s", item->event->device, item->name) < 0) {
		writer->err = -ENOMEM;
		return;
	}
	chrome_writer__open(writer, is_gauge ? 'C' : 'i', "nvml", name, track, item->start_ns);
	fprintf(writer->out, "%s\":%" PRId64 "}}",
		is_gauge ? ",\"args\":{\"value" : ",\"s\":\"p\",\"args\":{\"xid",
		item->event->number);
	free(name);
}

static void write_item(struct chrome_writer *writer, const struct item *item)
{
	switch (item->event->kind) {
	case WIRE__KIND__KIND_GAUGE:
	case WIRE__KIND__KIND_XID:
		write_device_state(writer, item);
		break;
	case WIRE__KIND__KIND_BLOCKED:
		write_plain(writer, item, TRACK_WAITS, 0, "wait", "blocked");
		break;
	case WIRE__KIND__KIND_RUNNABLE:
		write_plain(writer, item, TRACK_WAITS, 0, "wait", "runnable");
		break;
	case WIRE__KIND__KIND_THREAD:
		write_plain(writer, item, TRACK_WAITS, 0, "thread_state", item->name);
		break;
	case WIRE__KIND__KIND_PAUSE:
		write_plain(writer, item, TRACK_CAPTURE, 0, "capture", "paused");
		break;
	case WIRE__KIND__KIND_GPU_WINDOW:
		write_plain(writer, item, TRACK_CAPTURE, 1, "capture",
			    item->event->number == WIRE__GPU_DETAIL__GPU_DETAIL_DEVICE
				    ? "launches and device traced"
				    : "launches traced");
		break;
	case WIRE__KIND__KIND_SYNC:
		write_sync(writer, item);
		break;
	case WIRE__KIND__KIND_LAUNCH:
		write_launch(writer, item);
		break;
	case WIRE__KIND__KIND_KERNEL:
		write_device_work(writer, item, "kernel");
		break;
	case WIRE__KIND__KIND_COPY:
		write_device_work(writer, item, "gpu_memcpy");
		break;
	case WIRE__KIND__KIND_MEMSET:
		write_device_work(writer, item, "gpu_memset");
		break;
	case WIRE__KIND__KIND_COLLECTIVE:
		write_collective(writer, item);
		break;
	case WIRE__KIND__KIND_DEVICE_SYNC:
		write_device_sync(writer, item);
		break;
	case WIRE__KIND__KIND_ALLOCATION:
		write_allocation(writer, item);
		break;
	case WIRE__KIND__KIND_OPERATOR:
		write_operator(writer, item);
		break;
	default: /* the timeline has the rest */
		break;
	}
}

int chrome_writer__chunk(const Wire__Batch *batch, void *context)
{
	struct chrome_writer *writer = context;
	struct catalog *catalog = &writer->timeline->catalog;

	if (catalog__enter(catalog, batch))
		return -ENOMEM;
	for (size_t i = 0; i < batch->timeline->n_events && !writer->err; i++) {
		const Wire__Event *event = batch->timeline->events[i];
		struct item item = {
			.event = event,
			.thread = timeline__thread(writer->timeline, batch, event->thread),
			.name = batch->strings[event->name],
			.detail = batch->strings[event->detail],
			.action = batch->strings[event->action],
			.start_ns = timeline__start_ns(batch, event),
			.end_ns = timeline__end_ns(batch, event),
		};

		if (!item.thread)
			continue;
		item.stack = catalog__stack(catalog, event->stack);
		if (!item.stack)
			return -ENOMEM;
		write_item(writer, &item);
	}
	return writer->err;
}
