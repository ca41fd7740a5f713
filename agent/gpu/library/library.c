#include "agent/gpu/library/library.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/gpu/library/records.h"
#include "common/clock.h"
#include "common/log.h"

struct library {
	struct ring_reader *ring;
	struct gpu_records records;
	uint64_t lease_ns;

	bool asked;  /* it has not yet answered a start */
	bool failed; /* its last start failed */
	bool broken; /* its ring is damaged */
	bool exited; /* it has written its last record */
	bool gave_way, collided;
	uint32_t reported_state, reclaims;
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
	gpu_records__lose(&library->records, loss, count);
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
		library->records.join = join__new(options->sink, options->context);
	if (!library || !library->records.join) {
		report_unusable(process, -ENOMEM);
		ring_reader__free(ring);
		free(library);
		return -ENOMEM;
	}
	library->records.options = *options;
	library->ring = ring;
	library->records.names =
		(struct workload_names){ .pool = options->pool, .process = process, .ring = ring };
	other = clients__watch(process);
	if (other)
		library__give_way(library, other);
	*out = library;
	return 0;
}

static void record_warning(struct library *library, const char *text)
{
	struct event warning = { .kind = WIRE__KIND__KIND_WARNING,
				 .flags = EVENT_TIMELINE_ONLY,
				 .thread = workload_names__thread(&library->records.names, 0),
				 .name = text,
				 .start_ns = library->records.now_ns };

	if (warning.thread && warning.name)
		recorder__add(library->records.options.recorder, &warning);
}

static void warn(struct library *library, const char *text)
{
	log_warn("gpu: %s", text);
	record_warning(library, pool__string(library->records.options.pool, text));
}

static void report_failure(struct library *library, uint32_t state)
{
	uint32_t name = ring_reader__status(library->ring, GPU_STATUS_DETAIL);
	const char *detail = workload_names__text(&library->records.names, name);

	library->failed = true;
	lose(library, LOSS_GPU_UNAVAILABLE, 1);
	record_warning(library, detail);
	if (state != library->reported_state)
		log_warn("gpu: process %u gets launches but no device times: %.512s",
			 library->records.options.process->pid, detail ?: "CUPTI failed");
	library->reported_state = state;
}

static void end_session(struct library *library)
{
	if (library__is_tracing(library))
		library->records.session.end_ns =
			MAX(library->records.now_ns, library->records.session.start_ns);
}

static void drain(struct library *library, bool process_gone)
{
	/* Read before the records, so that those written before the answer are seen with it. */
	bool answered = ring_reader__obeyed(library->ring);
	uint32_t state = ring_reader__status(library->ring, GPU_STATUS_STATE);
	int skipped;

	library->records.now_ns = clock__monotonic_ns();
	workload_names__refresh(&library->records.names, library->records.now_ns);
	skipped = ring_reader__drain(library->ring, process_gone, gpu_records__take,
				     &library->records);
	if (skipped < 0 && !library->broken) {
		library->broken = true;
		report_unusable(library->records.options.process, skipped);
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
	join__release(library->records.join, library->records.now_ns, false);
}

void library__drain(struct library *library)
{
	drain(library, false);
}

void library__trim(struct library *library, uint64_t now_ns)
{
	if (library__is_idle(library))
		join__release(library->records.join, now_ns, false);
}

void library__close(struct library *library, bool process_gone)
{
	if (!library)
		return;
	drain(library, process_gone);
	join__release(library->records.join, library->records.now_ns, true);
	/* A signal or _exit() leaves CUPTI no time to hand over what it has buffered. */
	if (library__is_tracing(library))
		lose(library, LOSS_GPU_RECORDS_UNFLUSHED, LOSS_UNKNOWN);
	join__free(library->records.join);
	workload_names__release(&library->records.names);
	ring_reader__free(library->ring);
	free(library);
}

enum gpu_mode library__mode(const struct library *library)
{
	uint32_t own = MIN(ring_reader__status(library->ring, GPU_STATUS_MODE), GPU_MODE_OFF);
	bool is_set = ring_reader__status(library->ring, GPU_STATUS_MODE_IS_SET);

	return modes__of(library->records.options.modes, library->records.options.process,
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

void library__give_way(struct library *library, const struct other_client *other)
{
	uint32_t pid = library->records.options.process->pid;
	const struct library_session *session = &library->records.session;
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
	if (library->records.session.end_ns)
		library->records.session = (struct library_session){};
	if (purpose == GPU_PURPOSE_CAPTURE)
		ring_reader__control(library->ring, GPU_CONTROL_WINDOW_US, 0);
	library->records.purpose = purpose;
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
	return library->records.session.start_ns && !library->records.session.end_ns;
}

bool library__is_idle(const struct library *library)
{
	return !library->asked && !library__is_tracing(library) &&
	       !join__is_waiting(library->records.join);
}

struct library_session library__session(const struct library *library)
{
	return library->records.session;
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
	join__add_stack(library->records.join, correlation, hit->thread,
			cut_callback(library->records.options.pool, hit->stack),
			clock__monotonic_ns());
}
