#include "agent/gpu/library/library.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/gpu/library/device_facts.h"
#include "agent/gpu/library/join.h"
#include "agent/overhead/overhead.h"
#include "agent/rings/workload_names.h"
#include "common/clock.h"
#include "common/log.h"

/* Times further than this from the present are not from our clock. */
#define MAX_TIME_DISTANCE_NS (24ULL * 3600 * NS_PER_S)

struct library {
	struct library_options options;
	struct ring_reader *ring;
	struct workload_names names;
	struct join *join;
	struct library_session session;
	uint64_t now_ns; /* of the drain in progress */
	uint64_t lease_ns;
	enum gpu_purpose purpose; /* of the latest start */

	bool asked;  /* it has not yet answered a start */
	bool failed; /* its last start failed */
	bool broken; /* its ring is damaged */
	bool exited; /* it has written its last record */
	bool gave_way, collided;
	uint32_t reported_state, reclaims;
	struct context_devices contexts;
};

static const struct {
	unsigned int counter;
	enum loss loss;
} counter_losses[] = {
	{ RING_LOST_NAMES, LOSS_GPU_NAMES_DROPPED },
	{ GPU_LOST_LAUNCHES, LOSS_LAUNCHES_DROPPED },
	{ GPU_LOST_ACTIVITIES, LOSS_GPU_RECORDS_DROPPED },
	{ GPU_LOST_IN_CUPTI, LOSS_CUPTI_RECORDS_DROPPED },
	{ GPU_LOST_UNTIMED, LOSS_GPU_RECORDS_UNTIMED },
};

static void lose(const struct library *library, enum loss loss, uint64_t count)
{
	if (count)
		recorder__lose(library->options.recorder, library->options.process->subject, loss,
			       count);
}

static const char *explain(int err)
{
	switch (err) {
	case -EPROTONOSUPPORT:
		return "it is from another version of lockstep; install the same one for both";
	case -EBUSY:
		return "another agent reads it; give the two agents scopes that do not overlap";
	case -EBADMSG:
		return "its ring is damaged; restart the process to get device times again";
	default:
		return strerror(-err);
	}
}

static void report_unusable(const struct process *process, int err)
{
	log_warn("gpu: process %u gets no device times from liblockstep.so: %s", process->pid,
		 explain(err));
}

int library__open(const struct library_options *options, struct library **out)
{
	struct process *process = options->process;
	const struct other_client *other;
	struct ring_reader *ring;
	struct library *library;
	int err;

	err = ring_reader__find(process__live_id(process), process->namespace_pid, GPU_RING_TOPIC,
				&ring);
	if (err) {
		if (err != -ENOENT)
			report_unusable(process, err);
		return err;
	}
	library = calloc(1, sizeof(*library));
	if (library)
		library->join = join__new(options->sink, options->context);
	if (!library || !library->join) {
		report_unusable(process, -ENOMEM);
		ring_reader__free(ring);
		free(library);
		return -ENOMEM;
	}
	library->options = *options;
	library->ring = ring;
	library->names =
		(struct workload_names){ .pool = options->pool, .process = process, .ring = ring };
	other = clients__watch(process);
	if (other)
		library__give_way(library, other);
	*out = library;
	return 0;
}

static bool has_times(const struct library *library, uint64_t start_ns, uint64_t end_ns)
{
	return start_ns && start_ns <= end_ns && end_ns < library->now_ns + MAX_TIME_DISTANCE_NS &&
	       start_ns + MAX_TIME_DISTANCE_NS > library->now_ns;
}

static void read_session(struct library *library, const struct gpu_session *record)
{
	struct library_session *session = &library->session;

	if (!has_times(library, record->start_ns, record->end_ns ?: record->start_ns))
		return;
	if (record->start_ns != session->start_ns)
		*session = (struct library_session){ .start_ns = record->start_ns };
	session->end_ns = record->end_ns;
	session->usage.switch_ns = record->switch_us * NS_PER_US;
	session->lag_ns = record->lag_us * NS_PER_US;
	session->is_cut = record->is_cut;
}

/* Records come in the order in which the library added up their costs. */
static void charge(struct library *library, struct gpu_event *launch, uint32_t cost_ns)
{
	struct window_usage *usage = &library->session.usage;

	launch->spent_ns = usage->calls_ns + usage->stacks_ns;
	*(launch->stack_weight ? &usage->stacks : &usage->calls) += 1;
	*(launch->stack_weight ? &usage->stacks_ns : &usage->calls_ns) += cost_ns;
	overhead__charge(library->options.process, launch->event.thread->tid,
			 library->purpose == GPU_PURPOSE_WINDOW ? COST_LIBRARY : COST_CAPTURE,
			 cost_ns);
}

static void read_launch(struct library *library, const struct gpu_launch *record)
{
	struct gpu_event launch = {
		.event.kind = WIRE__KIND__KIND_LAUNCH,
		.event.thread = workload_names__thread(&library->names, record->tid),
		.event.name = workload_names__text(&library->names, record->api),
		.event.start_ns = record->start_ns,
		.event.duration_ns = record->end_ns - record->start_ns,
		.event.number = record->result || record->call == GPU_CALL_MEMORY,
		.event.stream = record->stream,
		.event.shared_bytes = record->shared_bytes,
		.stack_weight = record->stack_weight,
	};

	if (!launch.event.thread) {
		lose(library, LOSS_EVENTS_DROPPED, 1);
		return;
	}
	if (!has_times(library, record->start_ns, record->end_ns)) {
		lose(library, LOSS_GPU_RECORDS_UNTIMED, 1);
		return;
	}
	charge(library, &launch, record->cost_ns);
	/* Probes do not see these calls, and a launch profile must not depend on its source. */
	if (record->call != GPU_CALL_KERNEL && record->call != GPU_CALL_GRAPH)
		launch.event.flags = EVENT_TIMELINE_ONLY;
	launch.event.action = recorder__action_at(library->options.recorder, launch.event.thread,
						  record->start_ns);
	memcpy(launch.event.grid, record->grid, sizeof(record->grid));
	memcpy(launch.event.block, record->block, sizeof(record->block));
	join__add_launch(library->join, record->correlation, &launch,
			 record->call != GPU_CALL_KERNEL, library->now_ns);
}

static void read_activity(struct library *library, const struct gpu_activity *record)
{
	struct event work = {
		.kind = record->record.kind == GPU_RECORD_KERNEL ? WIRE__KIND__KIND_KERNEL
			: record->record.kind == GPU_RECORD_COPY ? WIRE__KIND__KIND_COPY
								 : WIRE__KIND__KIND_MEMSET,
		.thread = workload_names__thread(&library->names, 0),
		.name = workload_names__text(&library->names, record->name)
				?: pool__string(library->options.pool, "[unnamed]"),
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
	context_devices__note(&library->contexts, record->context, record->device);
	if (!work.thread)
		lose(library, LOSS_EVENTS_DROPPED, 1);
	else if (!has_times(library, record->start_ns, record->end_ns))
		lose(library, LOSS_GPU_RECORDS_UNTIMED, 1);
	else
		join__add_work(library->join, record->correlation, &work, library->now_ns);
}

static bool is_sound(const struct library *library, const struct event *event)
{
	bool timed = has_times(library, event->start_ns, event->start_ns + event->duration_ns);

	if (!event->thread || !timed)
		lose(library, event->thread ? LOSS_GPU_RECORDS_UNTIMED : LOSS_EVENTS_DROPPED, 1);
	return event->thread && timed;
}

/* The library does not report the call that waited, so there is nothing to join. */
static void read_sync(struct library *library, const struct gpu_activity *record)
{
	struct event sync = {
		.kind = WIRE__KIND__KIND_DEVICE_SYNC,
		.flags = EVENT_TIMELINE_ONLY,
		.thread = workload_names__thread(&library->names, 0),
		.name = workload_names__text(&library->names, record->name),
		.start_ns = record->start_ns,
		.duration_ns = record->end_ns - record->start_ns,
		.stream = record->stream,
		.device = context_devices__find(&library->contexts, record->context),
		.context = record->context,
	};

	if (is_sound(library, &sync))
		recorder__add(library->options.recorder, &sync);
}

static void read_allocation(struct library *library, const struct gpu_allocation *record)
{
	struct event allocation = {
		.kind = WIRE__KIND__KIND_ALLOCATION,
		.flags = EVENT_TIMELINE_ONLY,
		.thread = workload_names__thread(&library->names, 0),
		.name = workload_names__text(&library->names, record->name),
		.start_ns = record->time_ns,
		.number = (int64_t)record->address,
		.bytes = record->bytes,
		/* Host memory has no device of its own. */
		.device = record->device == UINT32_MAX
				  ? context_devices__find(&library->contexts, record->context)
				  : record->device,
		.context = record->context,
	};

	context_devices__note(&library->contexts, allocation.context, allocation.device);
	if (is_sound(library, &allocation))
		join__add_work(library->join, record->correlation, &allocation, library->now_ns);
}

static void read_device(struct library *library, const struct gpu_device *record)
{
	struct event device = device_facts__properties(&library->names, record, library->now_ns);

	if (is_sound(library, &device))
		recorder__add(library->options.recorder, &device);
}

static bool is_whole(const struct library *library, const struct ring_record *record, size_t bytes)
{
	lose(library, LOSS_GPU_RECORDS_DAMAGED, record->size < bytes);
	return record->size >= bytes;
}

static void on_record(void *context, const struct ring_record *record)
{
	struct library *library = context;

	switch (record->kind) {
	case GPU_RECORD_SESSION:
		if (is_whole(library, record, sizeof(struct gpu_session)))
			read_session(library, (const struct gpu_session *)record);
		break;
	case GPU_RECORD_LAUNCH:
		if (is_whole(library, record, sizeof(struct gpu_launch)))
			read_launch(library, (const struct gpu_launch *)record);
		break;
	case GPU_RECORD_KERNEL:
	case GPU_RECORD_COPY:
	case GPU_RECORD_MEMSET:
		if (is_whole(library, record, sizeof(struct gpu_activity)))
			read_activity(library, (const struct gpu_activity *)record);
		break;
	case GPU_RECORD_SYNC:
		if (is_whole(library, record, sizeof(struct gpu_activity)))
			read_sync(library, (const struct gpu_activity *)record);
		break;
	case GPU_RECORD_ALLOCATION:
		if (is_whole(library, record, sizeof(struct gpu_allocation)))
			read_allocation(library, (const struct gpu_allocation *)record);
		break;
	case GPU_RECORD_DEVICE:
		if (is_whole(library, record, sizeof(struct gpu_device)))
			read_device(library, (const struct gpu_device *)record);
		break;
	default: /* from a newer library */
		break;
	}
}

static void report_failure(struct library *library, uint32_t state)
{
	const struct library_options *options = &library->options;
	struct event warning = {
		.kind = WIRE__KIND__KIND_WARNING,
		.flags = EVENT_TIMELINE_ONLY,
		.thread = workload_names__thread(&library->names, 0),
		.name = workload_names__text(&library->names,
					     ring_reader__status(library->ring, GPU_STATUS_DETAIL)),
		.start_ns = library->now_ns,
	};

	library->failed = true;
	lose(library, LOSS_GPU_UNAVAILABLE, 1);
	if (warning.thread && warning.name)
		recorder__add(options->recorder, &warning);
	if (state != library->reported_state)
		log_warn("gpu: process %u gets launches but no device times: %.512s",
			 options->process->pid, warning.name ?: "CUPTI failed");
	library->reported_state = state;
}

static void end_session(struct library *library)
{
	if (library__is_tracing(library))
		library->session.end_ns = MAX(library->now_ns, library->session.start_ns);
}

static void drain(struct library *library, bool process_gone)
{
	/* Read before the records, so that those written before the answer are seen with it. */
	bool answered = ring_reader__obeyed(library->ring);
	uint32_t state = ring_reader__status(library->ring, GPU_STATUS_STATE);
	int skipped;

	library->now_ns = clock__monotonic_ns();
	workload_names__refresh(&library->names, library->now_ns);
	skipped = ring_reader__drain(library->ring, process_gone, on_record, library);
	if (skipped < 0 && !library->broken) {
		library->broken = true;
		report_unusable(library->options.process, skipped);
		lose(library, LOSS_GPU_RECORDS_DAMAGED, LOSS_UNKNOWN);
		library__stop(library);
	}
	lose(library, LOSS_GPU_RECORDS_DAMAGED, MAX(skipped, 0));
	for (size_t i = 0; i < ARRAY_SIZE(counter_losses); i++)
		lose(library, counter_losses[i].loss,
		     ring_reader__take_count(library->ring, counter_losses[i].counter));
	if (ring_reader__take_count(library->ring, GPU_LOST_UNKNOWN))
		lose(library, LOSS_CUPTI_RECORDS_DROPPED, LOSS_UNKNOWN);

	library->exited = state == GPU_STATE_EXITED;
	if (library->broken || library->exited)
		end_session(library);
	answered |= process_gone;
	if (answered && library->asked && state > GPU_STATE_EXITED)
		report_failure(library, state);
	if (answered || library->broken || library->exited)
		library->asked = false;
	join__release(library->join, library->now_ns, false);
}

void library__drain(struct library *library)
{
	drain(library, false);
}

void library__trim(struct library *library, uint64_t now_ns)
{
	if (library__is_idle(library))
		join__release(library->join, now_ns, false);
}

void library__close(struct library *library, bool process_gone)
{
	if (!library)
		return;
	drain(library, process_gone);
	join__release(library->join, library->now_ns, true);
	/* A signal or _exit() leaves CUPTI no time to hand over what it has buffered. */
	if (library__is_tracing(library))
		lose(library, LOSS_GPU_RECORDS_UNFLUSHED, LOSS_UNKNOWN);
	join__free(library->join);
	workload_names__release(&library->names);
	ring_reader__free(library->ring);
	free(library);
}

enum gpu_mode library__mode(const struct library *library)
{
	uint32_t own = MIN(ring_reader__status(library->ring, GPU_STATUS_MODE), GPU_MODE_OFF);
	bool is_set = ring_reader__status(library->ring, GPU_STATUS_MODE_IS_SET);

	return modes__of(library->options.modes, library->options.process,
			 is_set ? (int)own : GPU_MODE_UNSET);
}

bool library__can_trace(const struct library *library, enum gpu_purpose purpose)
{
	enum gpu_mode mode = library__mode(library);

	if (library->failed || library->broken || library->exited)
		return false;
	return mode == GPU_MODE_SAMPLED ||
	       (mode == GPU_MODE_ON_DEMAND && purpose == GPU_PURPOSE_CAPTURE);
}

void library__forgive(struct library *library)
{
	library->failed = false;
}

static void warn(struct library *library, const char *text)
{
	struct event warning = { .kind = WIRE__KIND__KIND_WARNING,
				 .flags = EVENT_TIMELINE_ONLY,
				 .thread = workload_names__thread(&library->names, 0),
				 .name = pool__string(library->options.pool, text),
				 .start_ns = clock__monotonic_ns() };

	log_warn("gpu: %s", text);
	if (warning.thread && warning.name)
		recorder__add(library->options.recorder, &warning);
}

void library__give_way(struct library *library, const struct other_client *other)
{
	uint32_t pid = library->options.process->pid;
	const struct library_session *session = &library->session;
	char text[512];

	ring_reader__control(library->ring, GPU_CONTROL_OTHER_CLIENT, other->hold);
	drain(library, false);
	library__stop(library);
	library->failed = true;
	library->reported_state = GPU_STATE_OTHER_CLIENT;
	if (!library->gave_way) {
		snprintf(text, sizeof(text),
			 "another profiler uses CUPTI in process %u (%s), so lockstep leaves CUPTI "
			 "alone there; launches are still traced",
			 pid, other->origin);
		warn(library, text);
		lose(library, LOSS_CUPTI_GIVEN_UP, 1);
		library->gave_way = true;
	}
	if (library->collided || !session->start_ns || other->called_ns < session->start_ns ||
	    (session->end_ns && other->called_ns > session->end_ns))
		return;
	snprintf(text, sizeof(text),
		 "that profiler started while lockstep held CUPTI in process %u, so both may lack "
		 "device records; run it again, after 'lockstep mode off' if it was refused",
		 pid);
	warn(library, text);
	lose(library, LOSS_CUPTI_COLLISIONS, 1);
	library->collided = true;
}

void library__reclaim(struct library *library)
{
	if (library__is_idle(library))
		return;
	ring_reader__control(library->ring, GPU_CONTROL_RECLAIM, ++library->reclaims);
	ring_reader__wake(library->ring);
	lose(library, LOSS_CUPTI_RECORDS_DROPPED, LOSS_UNKNOWN);
}

void library__adjust(struct library *library, uint32_t stack_every, uint64_t until_ns)
{
	/* The agent was held up for so long that the library has let go. */
	bool lapsed = library->lease_ns && library->lease_ns <= clock__monotonic_ns() &&
		      until_ns > library->lease_ns;

	library->lease_ns = until_ns;
	ring_reader__control(library->ring, GPU_CONTROL_STACK_EVERY, stack_every);
	ring_reader__lease(library->ring, until_ns);
	if (lapsed) {
		lose(library, LOSS_LAUNCHES_DROPPED, LOSS_UNKNOWN);
		ring_reader__wake(library->ring);
	}
}

void library__plan_window(struct library *library, const struct window_plan *plan)
{
	ring_reader__control(library->ring, GPU_CONTROL_WINDOW_US, 1 + plan->window_ns / NS_PER_US);
	ring_reader__control(library->ring, GPU_CONTROL_LIMIT_US,
			     MIN(1 + plan->limit_ns / NS_PER_US, UINT32_MAX));
}

void library__start(struct library *library, enum gpu_purpose purpose, uint32_t stack_every,
		    uint64_t until_ns)
{
	if (library->session.end_ns)
		library->session = (struct library_session){};
	if (purpose == GPU_PURPOSE_CAPTURE)
		ring_reader__control(library->ring, GPU_CONTROL_WINDOW_US, 0);
	library->purpose = purpose;
	library->asked = true;
	library->lease_ns = 0;
	ring_reader__control(library->ring, GPU_CONTROL_PURPOSE, purpose);
	ring_reader__control(library->ring, GPU_CONTROL_SAMPLED,
			     library__mode(library) == GPU_MODE_SAMPLED);
	library__adjust(library, stack_every, until_ns);
	ring_reader__wake(library->ring);
}

void library__stop(struct library *library)
{
	library->lease_ns = 0;
	ring_reader__lease(library->ring, 0);
	ring_reader__wake(library->ring);
}

bool library__is_tracing(const struct library *library)
{
	return library->session.start_ns && !library->session.end_ns;
}

bool library__is_idle(const struct library *library)
{
	return !library->asked && !library__is_tracing(library) && !join__is_waiting(library->join);
}

struct library_session library__session(const struct library *library)
{
	return library->session;
}

static bool is_in(const struct frame *frame, const char *prefix)
{
	return frame->library && !strncmp(frame->library, prefix, strlen(prefix));
}

/* Cuts our callback and the way to it, so that the leaf is the driver's entry, as with probes. */
static const struct stack *cut_callback(struct pool *pool, const struct stack *stack)
{
	uint32_t leaf = 0;

	if (!stack)
		return NULL;
	for (uint32_t i = 0; i < stack->count; i++) {
		if (is_in(stack->frames[i], "libcuda.so"))
			leaf = i;
		else if (!is_in(stack->frames[i], "libcupti.so") &&
			 !is_in(stack->frames[i], "liblockstep.so"))
			break;
	}
	return pool__stack(pool, stack->frames + leaf, stack->count - leaf, stack->truncated);
}

void library__add_stack(struct library *library, uint32_t correlation, const struct resolved *hit)
{
	join__add_stack(library->join, correlation, hit->thread,
			cut_callback(library->options.pool, hit->stack), clock__monotonic_ns());
}
