#include "agent/gpu/tracer.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "agent/gpu/tracer_state.h"
#include "common/clock.h"
#include "common/log.h"

#define BUSY_TICK_NS (10 * NS_PER_MS)
#define LIBRARY_WINDOW_TICK_NS (40 * NS_PER_MS) /* a tenth of its ring, at the highest rates */
#define LONGEST_LINGER_TICK_NS (100 * NS_PER_MS)
#define LEASE_NS (4 * NS_PER_S)
/*
 * A ring appears just after the library is mapped, but in a forked child at any time or never. It
 * announces itself, unless the process may not map it executable.
 */
#define FIRST_SEARCH_DELAY_NS (NS_PER_MS / 2)
#define CAPTURE_SEARCH_DELAY_NS (200 * NS_PER_MS)
#define FORKED_SEARCH_DELAY_NS NS_PER_S
#define LAST_SEARCH_DELAY_NS (30 * NS_PER_S)

struct tracer *tracer__new(const struct tracer_host *host, struct process *process)
{
	struct tracer *tracer = calloc(1, sizeof(*tracer));

	if (!tracer)
		return NULL;
	tracer->host = host;
	tracer->process = process;
	tracer->probes = (struct probe_set){ .prober = host->prober, .pid = process->pid };
	tracer->ledger = (struct ledger){ .pool = host->parts.pool,
					  .recorder = host->parts.recorder,
					  .process = process,
					  .accounted_ns = clock__monotonic_ns() };
	tracer->syncs = syncs__make(&host->syncs, process->pid);
	tracer->governor.options = host->governor;
	tracer->search_ns = LOOP_NEVER;
	return tracer;
}

static void lose(const struct tracer *tracer, enum loss loss, uint64_t count)
{
	recorder__lose(tracer->host->parts.recorder, tracer->process->subject, loss, count);
}

int tracer__write_target(const struct tracer *tracer)
{
	int err = bpf_map_update_elem(tracer->host->targets_fd, &tracer->process->pid,
				      &tracer->target, 0);

	if (err)
		log_warn_limited("gpu: cannot trace process %u: %s; too many use the GPU at once",
				 tracer->process->pid, strerror(-err));
	return err;
}

static int attach_driver(struct tracer *tracer)
{
	return tracer->host->drivers_probed ? 0 : probe_set__attach(&tracer->probes, PROBE_DRIVER);
}

/* The probe point is called only when we ask, so its probe can stay. */
void tracer__start_library(struct tracer *tracer, enum gpu_purpose purpose, uint32_t stack_every,
			   uint64_t until_ns)
{
	if (probe_set__attach(&tracer->probes, PROBE_INJECTED))
		lose(tracer, LOSS_LAUNCH_STACKS_SHED, LOSS_UNKNOWN);
	library__start(tracer->library, purpose, stack_every, until_ns);
}

bool tracer__library_can_trace(const struct tracer *tracer, enum gpu_purpose purpose)
{
	return tracer->library && library__can_trace(tracer->library, purpose);
}

struct library *tracer__library(const struct tracer *tracer)
{
	return tracer ? tracer->library : NULL;
}

enum gpu_mode tracer__mode(const struct tracer *tracer)
{
	return tracer->library ? library__mode(tracer->library)
			       : modes__of(tracer->host->modes, tracer->process, GPU_MODE_UNSET);
}

Wire__GpuDetail tracer__detail(const struct tracer *tracer)
{
	return tracer->source == SOURCE_LIBRARY ? WIRE__GPU_DETAIL__GPU_DETAIL_DEVICE
						: WIRE__GPU_DETAIL__GPU_DETAIL_LAUNCHES;
}

/* ---- Captures ---- */

/* Tells BPF which hits on the driver to record; no launches for a `stack_every` of 0. */
static int set_target(struct tracer *tracer, uint32_t stack_every)
{
	tracer->target = (struct launch_target){
		.since_ns = tracer->host->drivers_probed ? 0 : tracer->start_ns,
		.until_ns = tracer->end_ns,
		.limit_ns = TARGET_NO_LIMIT,
		.stack_every = stack_every,
		.sync_stack_every = tracer->capture.stack_every,
	};
	return tracer__write_target(tracer);
}

/* Never ahead or for every process, as return probes change a process's stack. */
static void capture_syncs(struct tracer *tracer)
{
	int err;

	if (tracer->phase != PHASE_CAPTURE || tracer__mode(tracer) == GPU_MODE_OFF)
		return;
	err = syncs__attach(&tracer->syncs, true);
	if (err && err != -ESRCH)
		lose(tracer, LOSS_SYNCS_DROPPED, LOSS_UNKNOWN);
}

static void cover(struct tracer *tracer, uint64_t now_ns)
{
	if (tracer->phase == PHASE_CAPTURE && tracer->source == SOURCE_OFF)
		tracer->ledger.accounted_ns = MAX(tracer->ledger.accounted_ns, now_ns);
	else if (tracer->phase == PHASE_CAPTURE && tracer->has_driver)
		ledger__cover(&tracer->ledger, tracer->process->ended_ns ?: now_ns,
			      tracer__detail(tracer));
}

static void capture_with_probes(struct tracer *tracer)
{
	int err = set_target(tracer, tracer->capture.stack_every) ?: attach_driver(tracer);

	if (err && err != -ESRCH)
		lose(tracer, LOSS_LAUNCHES_UNPROBED, LOSS_UNKNOWN);
	tracer->source = SOURCE_PROBES;
}

static void capture_nothing(struct tracer *tracer, uint64_t now_ns)
{
	cover(tracer, now_ns);
	set_target(tracer, 0);
	probe_set__detach(&tracer->probes, PROBE_DRIVER);
	window__linger(tracer, true);
	tracer->source = SOURCE_OFF;
}

/* Probes that are in place stay until the library's session has begun, so there is no gap. */
static void steer_capture(struct tracer *tracer, uint64_t now_ns)
{
	if (tracer__mode(tracer) == GPU_MODE_OFF) {
		if (tracer->source != SOURCE_OFF)
			capture_nothing(tracer, now_ns);
		return;
	}
	if (!tracer->capture.device || !tracer__library_can_trace(tracer, GPU_PURPOSE_CAPTURE)) {
		if (tracer->source == SOURCE_LIBRARY)
			cover(tracer, now_ns);
		if (tracer->source != SOURCE_PROBES)
			capture_with_probes(tracer);
		return;
	}
	library__adjust(tracer->library, tracer->capture.stack_every, now_ns + LEASE_NS);
	if (tracer->source != SOURCE_LIBRARY && library__is_tracing(tracer->library)) {
		set_target(tracer, 0);
		probe_set__detach(&tracer->probes, PROBE_DRIVER);
		tracer->source = SOURCE_LIBRARY;
	}
}

static void offer_capture_to_library(struct tracer *tracer)
{
	library__forgive(tracer->library);
	if (tracer->capture.device && tracer__library_can_trace(tracer, GPU_PURPOSE_CAPTURE))
		tracer__start_library(tracer, GPU_PURPOSE_CAPTURE, tracer->capture.stack_every,
				      clock__monotonic_ns() + LEASE_NS);
	else
		library__stop(tracer->library);
}

static void end_phase(struct tracer *tracer, uint64_t now_ns)
{
	if (tracer->phase == PHASE_WINDOW)
		window__close(tracer, now_ns);
	if (tracer->phase == PHASE_CAPTURE) {
		cover(tracer, now_ns);
		probe_set__detach(&tracer->probes, PROBE_DRIVER);
		tracer->end_ns = now_ns;
		tracer->phase = PHASE_IDLE;
		window__linger(tracer, true);
	}
}

void tracer__capture(struct tracer *tracer, const struct gpu_capture *capture)
{
	uint64_t now_ns = clock__monotonic_ns();

	if (!capture) {
		end_phase(tracer, now_ns);
		if (tracer->library)
			library__stop(tracer->library);
		return;
	}
	if (tracer->phase != PHASE_CAPTURE) {
		end_phase(tracer, now_ns);
		window__report_usage(tracer);
		ledger__settle(&tracer->ledger, now_ns);
		tracer->ledger.accounted_ns = tracer->start_ns = now_ns;
		tracer->end_ns = UINT64_MAX;
		tracer->off_ns = 0;
		tracer->phase = PHASE_CAPTURE;
	}
	tracer->capture = (struct gpu_capture){ capture->device, MAX(capture->stack_every, 1) };
	tracer->source = SOURCE_NONE;
	if (tracer->library)
		offer_capture_to_library(tracer);
	else if (tracer->search_ns != LOOP_NEVER)
		tracer->search_ns = now_ns;
	steer_capture(tracer, now_ns);
	capture_syncs(tracer);
}

void tracer__follow_mode(struct tracer *tracer)
{
	uint64_t now_ns = clock__monotonic_ns();
	bool is_off = tracer__mode(tracer) == GPU_MODE_OFF;
	struct gpu_capture capture = tracer->capture;

	if (tracer->phase != PHASE_CAPTURE) {
		tracer__capture(tracer, NULL);
		window__linger(tracer, is_off);
		window__skip_time_off(tracer, now_ns);
	} else if (is_off != (tracer->source == SOURCE_OFF)) {
		cover(tracer, now_ns);
		tracer__capture(tracer, &capture);
	}
}

bool tracer__is_capturing(const struct tracer *tracer)
{
	return tracer->phase == PHASE_CAPTURE;
}

/* ---- The process's files, records and turns ---- */

bool tracer__add_file(struct tracer *tracer, struct object *object, enum probe_library library,
		      bool mapped)
{
	bool is_new = probe_set__add(&tracer->probes, object, library);

	if (library == PROBE_INJECTED && !tracer->has_injected) {
		tracer->has_injected = true;
		tracer->search_ns = 0;
		tracer->search_delay_ns = FIRST_SEARCH_DELAY_NS;
	}
	if (library != PROBE_DRIVER)
		return is_new;
	if (mapped && !tracer->has_driver) {
		tracer->has_driver = true;
		tracer->ledger.accounted_ns =
			MAX(tracer->process->mapped_ns ?: clock__monotonic_ns(),
			    tracer->host->drivers_probed ? 0 : tracer->start_ns);
	}
	if (is_new && tracer->phase == PHASE_CAPTURE && tracer->source == SOURCE_PROBES)
		capture_with_probes(tracer);
	if (mapped) {
		syncs__add_driver(&tracer->syncs, object);
		capture_syncs(tracer);
	}
	return is_new;
}

void tracer__note_fork(struct tracer *tracer)
{
	tracer->ledger.was_forked = true;
	if (tracer->has_injected && tracer->phase != PHASE_CAPTURE)
		tracer->search_delay_ns = FORKED_SEARCH_DELAY_NS;
}

void tracer__note_ring(struct tracer *tracer)
{
	if (tracer->search_ns != LOOP_NEVER)
		tracer->search_ns = 0;
}

void tracer__note_late_probe(struct tracer *tracer)
{
	tracer->probed_late = true;
}

bool tracer__has_driver(const struct tracer *tracer)
{
	return tracer->has_driver;
}

bool tracer__is_quiet(const struct tracer *tracer)
{
	return !tracer->library || library__is_idle(tracer->library);
}

static void search_for_ring(struct tracer *tracer, uint64_t now_ns)
{
	const struct library_options options = {
		.pool = tracer->host->parts.pool,
		.recorder = tracer->host->parts.recorder,
		.process = tracer->process,
		.modes = tracer->host->modes,
		.sink = ledger__add,
		.context = &tracer->ledger,
	};
	bool capturing = tracer->phase == PHASE_CAPTURE;
	int err = library__open(&options, &tracer->library);

	if (err == -ENOENT) {
		tracer->search_delay_ns =
			MIN(2 * tracer->search_delay_ns,
			    capturing ? CAPTURE_SEARCH_DELAY_NS : LAST_SEARCH_DELAY_NS);
		tracer->search_ns = now_ns + tracer->search_delay_ns;
		return;
	}
	tracer->search_ns = LOOP_NEVER;
	tracer->ledger.uses_gpu = true;
	if (err) {
		lose(tracer, LOSS_GPU_UNAVAILABLE, 1);
	} else if (capturing) {
		/* In such a capture cuInit waits for us, so no launch has been missed. */
		tracer->probed_late &= !tracer->host->drivers_probed;
		offer_capture_to_library(tracer);
	} else {
		library__stop(tracer->library);
	}
}

static bool is_the_librarys(const struct tracer *tracer, uint64_t time_ns)
{
	struct library_session session;

	if (!tracer->library)
		return false;
	/* While one source hands over to the other, the session may have begun or ended unseen. */
	if ((!library__is_tracing(tracer->library) || tracer->source != SOURCE_LIBRARY) &&
	    !library__is_idle(tracer->library))
		library__drain(tracer->library);
	session = library__session(tracer->library);
	return session.start_ns && time_ns >= session.start_ns &&
	       (!session.end_ns || time_ns <= session.end_ns);
}

static void add_probed_launch(struct tracer *tracer, const struct launch_record *record,
			      const struct resolved *hit)
{
	struct gpu_event launch = {
		.event.kind = WIRE__KIND__KIND_LAUNCH,
		.event.thread = hit->thread,
		.event.stack = hit->stack,
		.event.name = pool__string(tracer->host->parts.pool,
					   probe_table[record->function].symbol),
		.event.start_ns = record->header.time_ns,
		.event.stream = record->stream,
		.event.shared_bytes = record->shared_bytes,
		.stack_weight = record->stack_weight,
		.spent_ns = record->spent_us * NS_PER_US,
	};

	memcpy(launch.event.grid, record->grid, sizeof(record->grid));
	memcpy(launch.event.block, record->block, sizeof(record->block));
	ledger__add(&tracer->ledger, &launch);
}

void tracer__add_record(struct tracer *tracer, const struct launch_record *record, size_t bytes)
{
	bool from_library = record->shape == SHAPE_CORRELATION;
	uint64_t time_ns = record->header.time_ns;
	struct resolved hit;

	if (from_library ? !tracer->library : is_the_librarys(tracer, time_ns))
		return;
	if (!from_library && tracer->source == SOURCE_OFF)
		return;
	if (!from_library && !tracer->host->drivers_probed &&
	    (time_ns < tracer->start_ns || time_ns >= tracer->end_ns))
		return;
	if (resolver__resolve(tracer->host->parts.resolver, &record->header, bytes, &hit))
		return;
	if (from_library)
		library__add_stack(tracer->library, record->correlation, &hit);
	else
		add_probed_launch(tracer, record, &hit);
}

void tracer__add_sync(struct tracer *tracer, const struct sync_record *record, size_t bytes)
{
	struct gpu_event call = {
		.event.kind = WIRE__KIND__KIND_SYNC,
		.event.name = pool__string(tracer->host->parts.pool,
					   probe_table[record->function].symbol),
		.event.start_ns = record->start_ns,
		.event.duration_ns = record->header.time_ns - record->start_ns,
		.event.bytes = record->bytes,
		.stack_weight = record->stack_weight,
		.spent_ns = record->spent_ns,
		.is_rare = probe_table[record->function].library == PROBE_RARE_SYNC,
	};
	struct resolved hit;

	if (resolver__resolve(tracer->host->parts.resolver, &record->header, bytes, &hit))
		return;
	tracer->makes_rare_calls |= call.is_rare;
	call.event.thread = hit.thread;
	call.event.stack = hit.stack;
	ledger__add(&tracer->ledger, &call);
}

/* The time of the next look at what cannot wake the agent: the library, and calls under way. */
static uint64_t next_look_ns(const struct tracer *tracer, uint64_t now_ns)
{
	uint64_t pause_ns;

	if (tracer->phase == PHASE_WINDOW && !tracer__is_quiet(tracer))
		pause_ns = MIN(tracer->ledger.plan.window_ns / 2, LIBRARY_WINDOW_TICK_NS);
	else if (!tracer__is_quiet(tracer))
		pause_ns = BUSY_TICK_NS;
	else if (tracer->phase == PHASE_IDLE && tracer->syncs.attached)
		pause_ns = MIN((now_ns - MIN(tracer->end_ns, now_ns)) / 2, LONGEST_LINGER_TICK_NS);
	else
		return LOOP_NEVER;
	return now_ns + MAX(pause_ns, BUSY_TICK_NS);
}

uint64_t tracer__tick(struct tracer *tracer, uint64_t now_ns)
{
	uint64_t next_ns = LOOP_NEVER;

	if (tracer->process->exited)
		return LOOP_NEVER;
	if (now_ns >= tracer->search_ns)
		search_for_ring(tracer, now_ns);
	if (!tracer__is_quiet(tracer) || (tracer->library && tracer->phase == PHASE_CAPTURE))
		library__drain(tracer->library);
	if (tracer->phase == PHASE_IDLE && tracer->syncs.attached)
		window__linger(tracer, false);
	if (tracer->phase == PHASE_WINDOW)
		next_ns = window__steer(tracer, now_ns);
	if (tracer->phase == PHASE_CAPTURE)
		steer_capture(tracer, now_ns);

	if (tracer->search_delay_ns <= CAPTURE_SEARCH_DELAY_NS) /* else any turn will do */
		next_ns = MIN(next_ns, tracer->search_ns);
	return MIN(next_ns, next_look_ns(tracer, now_ns));
}

void tracer__flush(struct tracer *tracer, uint64_t now_ns)
{
	cover(tracer, now_ns);
	if (tracer->library)
		library__trim(tracer->library, now_ns);
	if (tracer->probed_late)
		lose(tracer, LOSS_LAUNCHES_UNPROBED, LOSS_UNKNOWN);
	tracer->probed_late = false;
}

/* Records what is left of the program that the process has been running. */
static void end_program(struct tracer *tracer, bool gone)
{
	uint64_t now_ns = tracer->process->ended_ns ?: clock__monotonic_ns();

	if (tracer->library) {
		library__drain(tracer->library);
		if (tracer->phase == PHASE_CAPTURE && library__session(tracer->library).start_ns)
			tracer->source = SOURCE_LIBRARY;
	}
	tracer__flush(tracer, now_ns);
	if (tracer->phase == PHASE_WINDOW)
		window__close(tracer, now_ns);
	window__linger(tracer, true);
	syncs__clear(&tracer->syncs);
	library__close(tracer->library, gone);
	tracer->library = NULL;
	ledger__settle(&tracer->ledger, now_ns);
}

void tracer__follow_exec(struct tracer *tracer)
{
	end_program(tracer, true);
	tracer->has_driver = tracer->has_injected = tracer->ledger.was_forked = false;
	tracer->search_ns = LOOP_NEVER;
	capture_with_probes(tracer);
}

void tracer__free(struct tracer *tracer, bool gone)
{
	end_program(tracer, gone);
	bpf_map_delete_elem(tracer->host->targets_fd, &tracer->process->pid);
	probe_set__clear(&tracer->probes);
	free(tracer);
}
