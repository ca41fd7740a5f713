#include "agent/gpu/library/records.h"

#include <string.h>

#include "agent/overhead/overhead.h"
#include "common/clock.h"

/* Times further than this from the present are not from our clock. */
#define MAX_TIME_DISTANCE_NS (24ULL * 3600 * NS_PER_S)

void gpu_records__lose(const struct gpu_records *reader, enum loss loss, uint64_t count)
{
	if (count)
		recorder__lose(reader->options.recorder, reader->options.process->subject, loss,
			       count);
}

static bool has_times(const struct gpu_records *reader, uint64_t start_ns, uint64_t end_ns)
{
	return start_ns && start_ns <= end_ns && end_ns < reader->now_ns + MAX_TIME_DISTANCE_NS &&
	       start_ns + MAX_TIME_DISTANCE_NS > reader->now_ns;
}

static void read_session(struct gpu_records *reader, const struct gpu_session *record)
{
	struct library_session *session = &reader->session;

	if (!has_times(reader, record->start_ns, record->end_ns ?: record->start_ns))
		return;
	if (record->start_ns != session->start_ns)
		*session = (struct library_session){ .start_ns = record->start_ns };
	session->end_ns = record->end_ns;
	session->usage.switch_ns = record->switch_us * NS_PER_US;
	session->lag_ns = record->lag_us * NS_PER_US;
	session->is_cut = record->is_cut;
}

/* Records come in the order in which the library added up their costs. */
static void charge(struct gpu_records *reader, struct gpu_event *launch, uint32_t cost_ns)
{
	struct window_usage *usage = &reader->session.usage;

	launch->spent_ns = usage->calls_ns + usage->stacks_ns;
	*(launch->stack_weight ? &usage->stacks : &usage->calls) += 1;
	*(launch->stack_weight ? &usage->stacks_ns : &usage->calls_ns) += cost_ns;
	overhead__charge(reader->options.process, launch->event.thread->tid,
			 reader->purpose == GPU_PURPOSE_WINDOW ? COST_LIBRARY : COST_CAPTURE,
			 cost_ns);
}

static void read_launch(struct gpu_records *reader, const struct gpu_launch *record)
{
	struct gpu_event launch = {
		.event.kind = WIRE__KIND__KIND_LAUNCH,
		.event.thread = workload_names__thread(&reader->names, record->tid),
		.event.name = workload_names__text(&reader->names, record->api),
		.event.start_ns = record->start_ns,
		.event.duration_ns = record->end_ns - record->start_ns,
		.event.number = record->result || record->call == GPU_CALL_MEMORY,
		.event.stream = record->stream,
		.event.shared_bytes = record->shared_bytes,
		.stack_weight = record->stack_weight,
	};

	if (!launch.event.thread) {
		gpu_records__lose(reader, LOSS_EVENTS_DROPPED, 1);
		return;
	}
	if (!has_times(reader, record->start_ns, record->end_ns)) {
		gpu_records__lose(reader, LOSS_GPU_RECORDS_UNTIMED, 1);
		return;
	}
	charge(reader, &launch, record->cost_ns);
	/* Probes do not see these calls, and a launch profile must not depend on its source. */
	if (record->call != GPU_CALL_KERNEL && record->call != GPU_CALL_GRAPH)
		launch.event.flags = EVENT_TIMELINE_ONLY;
	launch.event.action = recorder__action_at(reader->options.recorder, launch.event.thread,
						  record->start_ns);
	memcpy(launch.event.grid, record->grid, sizeof(record->grid));
	memcpy(launch.event.block, record->block, sizeof(record->block));
	join__add_launch(reader->join, record->correlation, &launch,
			 record->call != GPU_CALL_KERNEL, reader->now_ns);
}

static void read_activity(struct gpu_records *reader, const struct gpu_activity *record)
{
	struct event work = {
		.kind = record->record.kind == GPU_RECORD_KERNEL ? WIRE__KIND__KIND_KERNEL
			: record->record.kind == GPU_RECORD_COPY ? WIRE__KIND__KIND_COPY
								 : WIRE__KIND__KIND_MEMSET,
		.thread = workload_names__thread(&reader->names, 0),
		.name = workload_names__text(&reader->names, record->name)
				?: pool__string(reader->options.pool, "[unnamed]"),
		.start_ns = record->start_ns,
		.duration_ns = record->end_ns - record->start_ns,
		.stream = record->stream,
		.bytes = record->bytes,
		.device = record->device,
		.context = record->context,
		.graph = record->graph,
		.shared_bytes = record->shared_bytes,
		.registers = record->registers,
	};

	memcpy(work.grid, record->grid, sizeof(work.grid));
	memcpy(work.block, record->block, sizeof(work.block));
	context_devices__note(&reader->contexts, record->context, record->device);
	if (!work.thread)
		gpu_records__lose(reader, LOSS_EVENTS_DROPPED, 1);
	else if (!has_times(reader, record->start_ns, record->end_ns))
		gpu_records__lose(reader, LOSS_GPU_RECORDS_UNTIMED, 1);
	else
		join__add_work(reader->join, record->correlation, &work, reader->now_ns);
}

static bool is_sound(const struct gpu_records *reader, const struct event *event)
{
	bool timed = has_times(reader, event->start_ns, event->start_ns + event->duration_ns);

	if (!event->thread || !timed)
		gpu_records__lose(
			reader, event->thread ? LOSS_GPU_RECORDS_UNTIMED : LOSS_EVENTS_DROPPED, 1);
	return event->thread && timed;
}

/* The library does not report the call that waited, so there is nothing to join. */
static void read_sync(struct gpu_records *reader, const struct gpu_activity *record)
{
	struct event sync = {
		.kind = WIRE__KIND__KIND_DEVICE_SYNC,
		.flags = EVENT_TIMELINE_ONLY,
		.thread = workload_names__thread(&reader->names, 0),
		.name = workload_names__text(&reader->names, record->name),
		.start_ns = record->start_ns,
		.duration_ns = record->end_ns - record->start_ns,
		.stream = record->stream,
		.device = context_devices__find(&reader->contexts, record->context),
		.context = record->context,
	};

	if (is_sound(reader, &sync))
		recorder__add(reader->options.recorder, &sync);
}

static void read_allocation(struct gpu_records *reader, const struct gpu_allocation *record)
{
	struct event allocation = {
		.kind = WIRE__KIND__KIND_ALLOCATION,
		.flags = EVENT_TIMELINE_ONLY,
		.thread = workload_names__thread(&reader->names, 0),
		.name = workload_names__text(&reader->names, record->name),
		.start_ns = record->time_ns,
		.number = (int64_t)record->address,
		.bytes = record->bytes,
		/* Host memory has no device of its own. */
		.device = record->device == UINT32_MAX
				  ? context_devices__find(&reader->contexts, record->context)
				  : record->device,
		.context = record->context,
	};

	context_devices__note(&reader->contexts, allocation.context, allocation.device);
	if (is_sound(reader, &allocation))
		join__add_work(reader->join, record->correlation, &allocation, reader->now_ns);
}

static void read_device(struct gpu_records *reader, const struct gpu_device *record)
{
	struct event device = device_facts__properties(&reader->names, record, reader->now_ns);

	if (is_sound(reader, &device))
		recorder__add(reader->options.recorder, &device);
}

static bool is_whole(const struct gpu_records *reader, const struct ring_record *record,
		     size_t bytes)
{
	gpu_records__lose(reader, LOSS_GPU_RECORDS_DAMAGED, record->size < bytes);
	return record->size >= bytes;
}

void gpu_records__take(void *context, const struct ring_record *record)
{
	struct gpu_records *reader = context;

	switch (record->kind) {
	case GPU_RECORD_SESSION:
		if (is_whole(reader, record, sizeof(struct gpu_session)))
			read_session(reader, (const struct gpu_session *)record);
		break;
	case GPU_RECORD_LAUNCH:
		if (is_whole(reader, record, sizeof(struct gpu_launch)))
			read_launch(reader, (const struct gpu_launch *)record);
		break;
	case GPU_RECORD_KERNEL:
	case GPU_RECORD_COPY:
	case GPU_RECORD_MEMSET:
		if (is_whole(reader, record, sizeof(struct gpu_activity)))
			read_activity(reader, (const struct gpu_activity *)record);
		break;
	case GPU_RECORD_SYNC:
		if (is_whole(reader, record, sizeof(struct gpu_activity)))
			read_sync(reader, (const struct gpu_activity *)record);
		break;
	case GPU_RECORD_ALLOCATION:
		if (is_whole(reader, record, sizeof(struct gpu_allocation)))
			read_allocation(reader, (const struct gpu_allocation *)record);
		break;
	case GPU_RECORD_DEVICE:
		if (is_whole(reader, record, sizeof(struct gpu_device)))
			read_device(reader, (const struct gpu_device *)record);
		break;
	default: /* from a newer library */
		break;
	}
}
