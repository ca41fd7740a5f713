/* events.c - the events that are written as they are read, in any order. */
#include <errno.h>
#include <inttypes.h>

#include "collector/analysis/flows.h"
#include "collector/export/trace/writer.h"

/* An imported event keeps the category and the arguments that its file gave it. */
static bool is_own(const struct trace_item *item)
{
	return !item->thread->process->imported;
}

static bool open_slice(struct trace_writer *writer, const struct trace_item *item,
		       const char *category, const char *name, struct track *track)
{
	const struct trace_event event = { 'X',
					   category,
					   name,
					   .start_ns = item->start_ns,
					   .end_ns = item->end_ns,
					   .stack = item->stack };

	if (!is_own(item))
		return trace_writer__open_detailed(writer, item, track);
	if (!trace_writer__open(writer, track, event))
		return false;
	trace_writer__text(writer, "action", item->action);
	if (item->event->weight > 0 && item->event->weight != 1)
		trace_writer__real(writer, "weight", item->event->weight);
	return true;
}

static bool open_call(struct trace_writer *writer, const struct trace_item *item,
		      const char *category)
{
	return open_slice(writer, item, category, item->name,
			  trace_writer__track(writer, item->thread, TRACK_CALLS));
}

static bool open_on_device(struct trace_writer *writer, const struct trace_item *item,
			   const char *category, uint64_t stream)
{
	const struct timeline_device *device =
		timeline__device(writer->timeline, item->thread->process, item->event->device);

	if (!open_slice(writer, item, category, item->name,
			trace_writer__stream(writer, device, stream)))
		return false;
	if (is_own(item)) {
		trace_writer__unsigned(writer, "device", item->event->device);
		trace_writer__unsigned(writer, "context", item->event->context);
	}
	return true;
}

static void write_shape(struct trace_writer *writer, const char *key, size_t count,
			const uint32_t *sizes)
{
	struct bytes *text = &writer->text;

	text->count = 0;
	for (size_t i = 0; i < count; i++) {
		bytes__add(text, i ? "," : "[", 1);
		bytes__decimal(text, sizes[i]);
	}
	bytes__text(text, "]");
	if (text->failed)
		writer->err = -ENOMEM;
	else if (count)
		trace_writer__json(writer, key, (struct slice){ text->data, text->count });
}

static void write_gpu_args(struct trace_writer *writer, const struct trace_item *item)
{
	const Wire__Event *event = item->event;

	if (event->correlation) {
		trace_writer__unsigned(
			writer, "correlation",
			timeline_process__flow(item->thread->process, event->correlation));
		trace_writer__unsigned(writer, "cupti correlation", event->correlation);
	}
	write_shape(writer, "grid", event->n_grid, event->grid);
	write_shape(writer, "block", event->n_block, event->block);
	if (event->n_grid)
		trace_writer__unsigned(writer, "shared memory", event->shared_bytes);
	if (event->graph)
		trace_writer__unsigned(writer, "graph id", event->graph);
}

/* Adds one end of an arrow, if the trace has the other. Launches that share an id begin it once. */
static void join(struct trace_writer *writer, const struct trace_item *item, char phase)
{
	const struct timeline_process *process = item->thread->process;
	uint64_t correlation = item->event->correlation;
	const uint64_t *launch = correlations__find(&process->launched, correlation);
	bool *begun;

	if (!launch)
		return;
	if (phase == 's') {
		begun = &writer->flows_begun[writer->first_launches[table__number(process)] +
					     (size_t)(launch - process->launched.items)];
		if (*begun || !correlations__has(&process->executed, correlation))
			return;
		*begun = true;
	}
	trace_writer__flow(
		writer, (struct trace_flow){ "ac2g", "ac2g",
					     timeline_process__flow(process, correlation), phase });
}

static void write_launch(struct trace_writer *writer, const struct trace_item *item)
{
	if (!open_call(writer, item,
		       strncmp(item->name, "cuda", 4) ? "cuda_driver" : "cuda_runtime"))
		return;
	if (is_own(item)) {
		write_gpu_args(writer, item);
		/* Not "stream": Kineto's readers take an event with that to be device work. */
		trace_writer__unsigned(writer, "stream handle", item->event->stream);
		if (item->event->bytes)
			trace_writer__unsigned(writer, "bytes", item->event->bytes);
	}
	join(writer, item, 's');
	trace_writer__close(writer);
}

/* Not "cuda_driver": the library reports the launch of a copy as that, inside this slice. */
static void write_sync(struct trace_writer *writer, const struct trace_item *item)
{
	if (!open_call(writer, item, "blocking_call"))
		return;
	if (is_own(item) && item->event->bytes)
		trace_writer__unsigned(writer, "bytes", item->event->bytes);
	trace_writer__close(writer);
}

static void write_collective(struct trace_writer *writer, const struct trace_item *item)
{
	const struct timeline_collective call = { item->name, item->detail, item->event->number,
						  item->event->bytes };

	if (!is_own(item) || !open_call(writer, item, "collective"))
		return;
	trace_writer__collective(writer, &call, 0);
	trace_writer__link(writer, item);
	trace_writer__close(writer);
}

static void write_work_args(struct trace_writer *writer, const struct trace_item *item)
{
	const Wire__Event *event = item->event;
	const struct timeline_collective *transfer;

	trace_writer__unsigned(writer, "stream", event->stream);
	write_gpu_args(writer, item);
	if (event->kind != WIRE__KIND__KIND_KERNEL) {
		trace_writer__unsigned(writer, "bytes", event->bytes);
		if (event->duration_ns)
			trace_writer__real(writer, "memory bandwidth (GB/s)",
					   (double)event->bytes / (double)event->duration_ns);
		return;
	}
	transfer = table__find(&item->thread->process->transfers, &event->correlation,
			       sizeof(event->correlation));
	if (transfer) {
		trace_writer__collective(writer, transfer, event->duration_ns);
		trace_writer__link(writer, item);
	}
	trace_writer__unsigned(writer, "registers per thread", event->registers);
}

static void write_device_work(struct trace_writer *writer, const struct trace_item *item,
			      const char *category)
{
	if (!open_on_device(writer, item, category, item->event->stream))
		return;
	join(writer, item, 'f');
	if (is_own(item))
		write_work_args(writer, item);
	else
		trace_writer__link(writer, item);
	trace_writer__close(writer);
}

/* Waits for an event or a whole context have no stream, which Kineto writes as -1. */
static void write_device_sync(struct trace_writer *writer, const struct trace_item *item)
{
	uint64_t stream = item->event->stream;
	bool has_stream = stream < STREAM_SYNC_OFFSET;

	if (!open_on_device(writer, item, "cuda_sync",
			    has_stream ? stream + STREAM_SYNC_OFFSET : STREAM_DEVICE_SYNCS))
		return;
	if (is_own(item)) {
		trace_writer__text(writer, "cuda_sync_kind", item->name);
		trace_writer__signed(writer, "stream", has_stream ? (int64_t)stream : -1);
	}
	trace_writer__close(writer);
}

static void write_allocation(struct trace_writer *writer, const struct trace_item *item)
{
	char address[24];

	if (!open_on_device(writer, item, "gpu_memory", STREAM_MEMORY))
		return;
	snprintf(address, sizeof(address), "0x%" PRIx64, (uint64_t)item->event->number);
	trace_writer__unsigned(writer, "bytes", item->event->bytes);
	trace_writer__text(writer, "address", address);
	trace_writer__close(writer);
}

static void write_operator(struct trace_writer *writer, const struct trace_item *item)
{
	if (!trace_writer__open_detailed(writer, item,
					 trace_writer__track(writer, item->thread, TRACK_CALLS)))
		return;
	if (!is_own(item)) /* such as "gloo:all_reduce" */
		trace_writer__link(writer, item);
	trace_writer__close(writer);
}

static void write_plain(struct trace_writer *writer, const struct trace_item *item,
			enum track_kind kind, const char *category, const char *name)
{
	if (is_own(item) && open_slice(writer, item, category, name,
				       trace_writer__track(writer, item->thread, kind)))
		trace_writer__close(writer);
}

/* A counter is known by its name, which therefore says whose index the number is. */
static void write_device_state(struct trace_writer *writer, const struct trace_item *item)
{
	bool is_gauge = item->event->kind == WIRE__KIND__KIND_GAUGE;
	char *name;

	if (asprintf(&name, "NVML GPU %u %s", item->event->device, item->name) < 0) {
		writer->err = -ENOMEM;
		return;
	}
	if (trace_writer__open(writer,
			       trace_writer__named_track(writer, item->thread->process, NULL),
			       (struct trace_event){ is_gauge ? 'C' : 'i', "nvml", name,
						     .start_ns = item->start_ns })) {
		trace_writer__signed(writer, is_gauge ? "value" : "xid", item->event->number);
		trace_writer__close(writer);
	}
	free(name);
}

static void write_host_state(struct trace_writer *writer, const struct trace_item *item)
{
	switch (item->event->kind) {
	case WIRE__KIND__KIND_BLOCKED:
		write_plain(writer, item, TRACK_WAITS, "wait", "blocked");
		break;
	case WIRE__KIND__KIND_RUNNABLE:
		write_plain(writer, item, TRACK_WAITS, "wait", "runnable");
		break;
	case WIRE__KIND__KIND_THREAD:
		write_plain(writer, item, TRACK_WAITS, "thread_state", item->name);
		break;
	case WIRE__KIND__KIND_PAUSE:
		write_plain(writer, item, TRACK_PAUSES, "capture", "paused");
		break;
	case WIRE__KIND__KIND_GPU_WINDOW:
		write_plain(writer, item, TRACK_GPU_WINDOWS, "capture",
			    item->event->number == WIRE__GPU_DETAIL__GPU_DETAIL_DEVICE
				    ? "launches and device traced"
				    : "launches traced");
		break;
	case WIRE__KIND__KIND_STEP: /* Kineto's enclose their operators */
		if (!is_own(item))
			write_operator(writer, item);
		break;
	default: /* the timeline has the rest */
		break;
	}
}

void trace_writer__item(struct trace_writer *writer, const struct trace_item *item)
{
	switch (item->event->kind) {
	case WIRE__KIND__KIND_GAUGE:
	case WIRE__KIND__KIND_XID:
		write_device_state(writer, item);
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
	case WIRE__KIND__KIND_FOREIGN:
		trace_writer__foreign(writer, item);
		break;
	default:
		write_host_state(writer, item);
		break;
	}
}
