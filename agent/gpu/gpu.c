#include "agent/gpu/gpu.h"

#include <errno.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "agent/gpu/driver/driver_search.h"
#include "agent/gpu/tracer.h"
#include "agent/gpu/windows/schedule.h"
#include "agent/probes/return_safety.h"
#include "common/clock.h"
#include "common/log.h"
#include "lockstep.skel.h"

#define RING_BYTES (4 << 20)
#define CAPTURE_RING_BYTES (64 << 20)
/* How long a stopping agent waits for the libraries to flush CUPTI. */
#define STOP_PATIENCE_NS (2 * NS_PER_S)
#define MAX_LISTED_PROCESSES 256
#define LATEST_START_NS (100 * NS_PER_MS)
#define STOP_POLL_NS (2 * NS_PER_MS)

#define FIELD(name) offsetof(struct gpu_options, name)

/* clang-format off */
const struct option_row gpu_option_rows[] = {
	{ "gpu-mode", OPTION_CHOICE, FIELD(mode), .value = "MODE", .fallback = "on-demand",
	  .choices = gpu_mode_names, .help = "The GPU mode of processes that set none" },
	{ "gpu-interval", OPTION_DURATION, FIELD(interval_ns), .value = "TIME", .fallback = "2s",
	  .min = 10 * NS_PER_MS, .max = 600 * NS_PER_S,
	  .help = "Trace launches for one window in each such interval" },
	{ "gpu-window", OPTION_DURATION, FIELD(window_ns), .value = "TIME", .fallback = "400ms",
	  .max = 4 * NS_PER_S, .help = "The longest such window, up to a third of that; 0s for none" },
	{ "gpu-file", OPTION_LIST, FIELD(files), .value = "PATH",
	  .help = "With --capture, probe this libcuda, or the one in this program's RUNPATH, ahead" },
	{ "perf-uprobes", OPTION_FLAG, FIELD(perf_uprobes),
	  .help = "Attach probes as on kernels without uprobe_multi" },
	{ 0 },
};
/* clang-format on */

struct gpu {
	struct tracer_host host;
	struct gpu_options options;
	struct probe_set drivers; /* probed in every process, for options.capture */
	VECTOR(struct tracer *) tracers;
	const struct process *forked; /* the last to start, unless it was found or has exec'd */
	uint64_t next_window_ns;      /* Unix time */
	bool saw_driver, stopped, calibrated;
};

static const struct gpu_capture capture_everything = { .device = true, .stack_every = 1 };

/* Tells BPF what its traps cost. It is left until a process uses the GPU, as it can take 0.2 s. */
static void calibrate(struct gpu *gpu)
{
	struct trap_costs *costs = &kernel__skeleton(gpu->host.parts.kernel)->bss->trap_costs;

	if (gpu->calibrated)
		return;
	gpu->calibrated = true;
	costs->emulated_ns = prober__trap_ns(gpu->host.prober);
	costs->stepped_ns = prober__stepped_trap_ns(gpu->host.prober);
	if (gpu->host.syncs.returns) {
		uint32_t both_ns = prober__trap_ns(gpu->host.syncs.returns);

		costs->return_ns = both_ns - MIN(both_ns, costs->emulated_ns);
	}
	log_debug("gpu: a trap costs %u ns, or %u single-stepped, and a return %u more",
		  costs->emulated_ns, costs->stepped_ns, costs->return_ns);
}

/* Makes one if there is none. NULL when out of memory. */
static struct tracer *tracer_of(struct gpu *gpu, struct process *process)
{
	struct tracer *tracer = process->slots[PROCESS_SLOT_GPU];

	if (tracer)
		return tracer;
	tracer = tracer__new(&gpu->host, process);
	if (!tracer || vector__push(&gpu->tracers, tracer)) {
		if (tracer)
			tracer__free(tracer, false);
		recorder__lose(gpu->host.parts.recorder, process->subject, LOSS_LAUNCHES_UNPROBED,
			       LOSS_UNKNOWN);
		return NULL;
	}
	process->slots[PROCESS_SLOT_GPU] = tracer;
	if (gpu->options.capture && !gpu->stopped)
		tracer__capture(tracer, &capture_everything);
	return tracer;
}

static void remove_tracer(struct gpu *gpu, struct process *process, bool gone)
{
	struct tracer *tracer = process->slots[PROCESS_SLOT_GPU];

	vector__each(item, &gpu->tracers) {
		if (*item != tracer)
			continue;
		*item = gpu->tracers.items[--gpu->tracers.count];
		tracer__free(tracer, gone);
		process->slots[PROCESS_SLOT_GPU] = NULL;
		return;
	}
}

/* Returns whether the file was not probed before. */
static bool probe_everywhere(struct gpu *gpu, struct object *driver)
{
	if (gpu->stopped || !probe_set__add(&gpu->drivers, driver, PROBE_DRIVER))
		return false;
	if (probe_set__attach(&gpu->drivers, PROBE_DRIVER))
		recorder__lose(gpu->host.parts.recorder, NULL, LOSS_LAUNCHES_UNPROBED,
			       LOSS_UNKNOWN);
	return true;
}

static void found_for_everyone(void *context, struct object *driver)
{
	probe_everywhere(context, driver);
}

static void found_for_tracer(void *context, struct object *driver)
{
	tracer__add_file(context, driver, PROBE_DRIVER, false);
}

static struct driver_search search_for_everyone(struct gpu *gpu, uint32_t pid)
{
	return (struct driver_search){ gpu->host.parts.stacks, pid, found_for_everyone, gpu };
}

static void search_for_tracer(const struct gpu *gpu, struct process *process, struct tracer *tracer)
{
	const struct driver_search search = { gpu->host.parts.stacks, process__live_id(process),
					      found_for_tracer, tracer };

	driver_search__loader_paths(&search);
}

int gpu__capture(struct gpu *gpu, struct process *process, const struct gpu_capture *capture)
{
	struct tracer *tracer = process->slots[PROCESS_SLOT_GPU];

	if (gpu->options.capture || gpu->stopped ||
	    (!capture && !(tracer && tracer__is_capturing(tracer))))
		return 0;
	tracer = tracer_of(gpu, process);
	if (!tracer)
		return -ENOMEM;
	if (capture && !tracer__has_driver(tracer))
		search_for_tracer(gpu, process, tracer);
	tracer__capture(tracer, capture);
	return 0;
}

bool gpu__is_quiet(const struct process *process)
{
	const struct tracer *tracer = process->slots[PROCESS_SLOT_GPU];

	return !tracer || tracer__is_quiet(tracer);
}

bool gpu__is_off(const struct process *process)
{
	const struct tracer *tracer = process->slots[PROCESS_SLOT_GPU];

	return tracer && tracer__has_driver(tracer) && tracer__mode(tracer) == GPU_MODE_OFF;
}

static json_t *describe_mode(const struct process *process, const struct tracer *tracer)
{
	const struct subject *subject = process->subject;

	return json_pack("{s:I, s:s, s:o*, s:s}", "pid", (json_int_t)process->pid, "job",
			 subject->job, "rank",
			 subject->rank >= 0 ? json_integer(subject->rank) : NULL, "mode",
			 gpu_mode_names[tracer__mode(tracer)]);
}

json_t *gpu__set_mode(struct gpu *gpu, const struct request *request)
{
	const struct processes *processes = gpu->host.parts.processes;
	int err = modes__add(gpu->host.modes, request), matched = 0;
	json_t *listed = json_array();

	for (const struct process *process = processes__next(processes, NULL); process && !err;
	     process = processes__next(processes, process)) {
		struct tracer *tracer = process->slots[PROCESS_SLOT_GPU];

		if (process->exited || !modes__is_target(request, process))
			continue;
		matched++;
		if (tracer)
			tracer__follow_mode(tracer);
		if (tracer && tracer__has_driver(tracer) &&
		    json_array_size(listed) < MAX_LISTED_PROCESSES)
			json_array_append_new(listed, describe_mode(process, tracer));
	}
	return json_pack("{s:s, s:s, s:s, s:i, s:o, s:s*}", "type", "mode", "id", request->id,
			 "mode", request->mode, "matched", matched, "processes", listed, "reason",
			 err == -ENOSPC ? "too many modes are set; set one for the whole node first"
			 : err          ? "out of memory"
					: NULL);
}

static void on_start(void *context, struct process *process, struct process *parent)
{
	struct gpu *gpu = context;
	struct driver_search search = search_for_everyone(gpu, process->pid);

	gpu->forked = parent ? process : NULL;
	if (!gpu->options.capture || parent)
		return;
	driver_search__loader_paths(&search);
	/* What it launched before we found it is not missing from the capture. */
	for (size_t i = 0; i < address_space__count(process->space); i++) {
		struct object *object = address_space__at(process->space, i)->object;

		if (object && probe_table__library(object__name(object)) == PROBE_DRIVER)
			probe_everywhere(gpu, object);
	}
}

static void on_exec(void *context, struct process *process)
{
	struct gpu *gpu = context;
	struct driver_search search = search_for_everyone(gpu, process->pid);
	struct tracer *tracer = process->slots[PROCESS_SLOT_GPU];

	gpu->forked = NULL;
	if (gpu->options.capture) {
		remove_tracer(gpu, process, true);
		driver_search__loader_paths(&search);
	} else if (tracer && tracer__is_capturing(tracer)) {
		tracer__follow_exec(tracer);
		search_for_tracer(gpu, process, tracer);
	} else {
		remove_tracer(gpu, process, true);
	}
}

static void on_mapping(void *context, struct process *process, const struct mapping *mapping)
{
	struct gpu *gpu = context;
	enum probe_library library;
	struct tracer *tracer;
	bool is_new;

	if (!mapping->object)
		return;
	library = probe_table__library(object__name(mapping->object));
	tracer = library == PROBE_NO_LIBRARY ? NULL : tracer_of(gpu, process);
	if (!tracer)
		return;
	is_new = tracer__add_file(tracer, mapping->object, library, true);
	if (is_new && process == gpu->forked && !process->mapped_ns)
		tracer__note_fork(tracer);
	if (library != PROBE_DRIVER)
		return;
	gpu->saw_driver = true;
	if (gpu->options.capture ? probe_everywhere(gpu, mapping->object)
				 : is_new && tracer__is_capturing(tracer))
		tracer__note_late_probe(tracer);
}

static void on_memory(void *context UNUSED, struct process *process, const struct mapping *mapping)
{
	struct tracer *tracer = process->slots[PROCESS_SLOT_GPU];

	if (tracer && !strcmp(mapping->path, RING_PATH_PREFIX GPU_RING_TOPIC))
		tracer__note_ring(tracer);
}

static void on_process_exit(void *context, struct process *process)
{
	remove_tracer(context, process, process->exited);
}

static void on_record(void *context, const struct record_header *header, size_t bytes)
{
	const struct launch_record *record = (const struct launch_record *)header;
	struct gpu *gpu = context;
	struct process *process;
	struct tracer *tracer;

	if (bytes < sizeof(*record) || record->function >= probe_table_rows)
		return;
	process = processes__of_record(gpu->host.parts.processes, header);
	tracer = process ? tracer_of(gpu, process) : NULL;
	if (tracer)
		tracer__add_record(tracer, record, bytes);
	else
		recorder__lose(gpu->host.parts.recorder, NULL, LOSS_LAUNCHES_DROPPED, 1);
}

static void on_sync(void *context, const struct record_header *header, size_t bytes)
{
	const struct sync_record *record = (const struct sync_record *)header;
	struct gpu *gpu = context;
	struct process *process;

	if (bytes < sizeof(*record) || record->function >= probe_table_rows)
		return;
	process = processes__find(gpu->host.parts.processes, header->pid);
	if (process && process->slots[PROCESS_SLOT_GPU])
		tracer__add_sync(process->slots[PROCESS_SLOT_GPU], record, bytes);
	else
		recorder__lose(gpu->host.parts.recorder, NULL, LOSS_SYNCS_DROPPED, 1);
}

static int start(void *context)
{
	struct gpu *gpu = context;
	struct lockstep_bpf *skeleton = kernel__skeleton(gpu->host.parts.kernel);
	struct driver_search search = search_for_everyone(gpu, getpid());

	gpu->host.targets_fd = bpf_map__fd(skeleton->maps.launch_targets);
	gpu->host.syncs.open_calls_fd = bpf_map__fd(skeleton->maps.open_calls);
	gpu->next_window_ns = schedule__next_start(clock__unix_ns(), gpu->options.interval_ns);
	if (!gpu->options.capture)
		return 0;
	skeleton->bss->launch_default_stack_every = capture_everything.stack_every;
	driver_search__loader_paths(&search);
	vector__each(path, &gpu->options.files) {
		int err = driver_search__file(&search, *path);

		if (err && err != -ENOEXEC) /* a script has no RUNPATH */
			log_warn("gpu: cannot read --gpu-file %s: %s", *path, strerror(-err));
	}
	return 0;
}

static bool is_removing_probes(const struct gpu *gpu)
{
	const struct sync_host *syncs = &gpu->host.syncs;

	return prober__is_busy(gpu->host.prober) ||
	       (syncs->entries &&
		(prober__is_busy(syncs->entries) || prober__is_busy(syncs->returns)));
}

/* Opens the windows that are due, and returns the monotonic time of the next ones. */
static uint64_t open_windows(struct gpu *gpu, uint64_t now_ns)
{
	uint64_t interval_ns = gpu->options.interval_ns, offset_ns = clock__offset_ns();
	uint64_t unix_ns = now_ns + offset_ns, due_ns = gpu->next_window_ns;

	gpu->next_window_ns = schedule__next_start(unix_ns, interval_ns);
	/* A window that starts long after the other nodes' would slow the whole job once more. */
	if (unix_ns >= due_ns && unix_ns - due_ns < MAX(LATEST_START_NS, interval_ns / 8) &&
	    !is_removing_probes(gpu)) {
		vector__each(tracer, &gpu->tracers)
			tracer__open_window(*tracer, due_ns / interval_ns);
	}
	return gpu->next_window_ns - offset_ns;
}

static uint64_t tick(void *context, uint64_t now_ns)
{
	struct gpu *gpu = context;
	uint64_t next_ns = LOOP_NEVER;

	if (gpu->saw_driver)
		calibrate(gpu);
	if (gpu->tracers.count && gpu->options.window_ns && !gpu->options.capture && !gpu->stopped)
		next_ns = open_windows(gpu, now_ns);
	vector__each(tracer, &gpu->tracers) {
		uint64_t due_ns = tracer__tick(*tracer, now_ns);

		next_ns = MIN(next_ns, due_ns);
	}
	return next_ns;
}

static void flush(void *context, uint64_t now_ns)
{
	struct gpu *gpu = context;

	vector__each(tracer, &gpu->tracers)
		tracer__flush(*tracer, now_ns);
}

static bool is_quiet(const struct gpu *gpu)
{
	const struct processes *processes = gpu->host.parts.processes;

	for (const struct process *process = processes__next(processes, NULL); process;
	     process = processes__next(processes, process)) {
		if (!process->exited && !gpu__is_quiet(process))
			return false;
	}
	return true;
}

static void stop(void *context)
{
	struct gpu *gpu = context;
	uint64_t deadline_ns = clock__monotonic_ns() + STOP_PATIENCE_NS;

	kernel__skeleton(gpu->host.parts.kernel)->bss->launch_default_stack_every = 0;
	kernel__drain(gpu->host.parts.kernel);
	gpu->stopped = true;
	probe_set__clear(&gpu->drivers);
	vector__each(tracer, &gpu->tracers)
		tracer__capture(*tracer, NULL);
	while (!is_quiet(gpu) && clock__monotonic_ns() < deadline_ns) {
		nanosleep(&(struct timespec){ .tv_nsec = STOP_POLL_NS }, NULL);
		kernel__drain(gpu->host.parts.kernel);
		tick(gpu, clock__monotonic_ns());
	}
	if (gpu->options.capture && !gpu->saw_driver)
		log_info("gpu: no process loaded libcuda.so.1, so the capture has no GPU work; if "
			 "there should be some, install NVIDIA's driver or set LD_LIBRARY_PATH");
}

static int make_sync_probers(struct lockstep_bpf *skeleton, bool force_perf, struct sync_host *out)
{
	if (!return_probes__are_safe()) {
		log_warn("gpu: not timing calls that synchronise or copy, since this kernel's "
			 "return probes crash processes that have a seccomp filter; use Linux "
			 "6.12.14 or 6.14");
		return 0;
	}
	out->entries = prober__new(skeleton->progs.sync_enter, force_perf);
	out->returns = prober__new(skeleton->progs.sync_return, force_perf);
	if (!out->entries || !out->returns)
		return -ENOMEM;
	prober__use_returns(out->returns);
	return 0;
}

int gpu__new(const struct pipeline_parts *parts, const struct gpu_options *options,
	     struct gpu **out)
{
	struct lockstep_bpf *skeleton = kernel__skeleton(parts->kernel);
	struct gpu *gpu = calloc(1, sizeof(*gpu));
	const struct process_observer observer = { on_start, on_exec, on_mapping, on_process_exit,
						   gpu };
	const struct loop_module module = { start, tick, flush, stop, gpu };
	struct prober *prober = prober__new(skeleton->progs.launch, options->perf_uprobes);
	struct modes *modes = modes__new(options->mode, options->data_dir);
	struct sync_host syncs = { .open_calls_fd = -1 };
	int err = gpu && prober && modes ? 0 : -ENOMEM;

	err = err
		      ?: bpf_map__set_max_entries(skeleton->maps.launches,
						  options->capture ? CAPTURE_RING_BYTES
								   : RING_BYTES);
	err = err ?: make_sync_probers(skeleton, options->perf_uprobes, &syncs);
	err = err ?: kernel__add_ring(parts->kernel, skeleton->maps.launches);
	err = err ?: processes__observe(parts->processes, &observer);
	err = err ?: processes__observe_memory(parts->processes, on_memory, gpu);
	err = err ?: loop__add(parts->loop, &module);
	if (err) {
		log_error("gpu: cannot set up launch probes: %s", strerror(-err));
		modes__free(modes);
		prober__free(prober);
		prober__free(syncs.entries);
		prober__free(syncs.returns);
		free(gpu);
		return err;
	}
	gpu->options = *options;
	gpu->host = (struct tracer_host){ .parts = *parts,
					  .prober = prober,
					  .modes = modes,
					  .targets_fd = -1,
					  .syncs = syncs,
					  .governor = { parts->budget, options->interval_ns,
							MIN(options->window_ns,
							    options->interval_ns /
								    SCHEDULE_WINDOW_DIVISOR) },
					  .drivers_probed = options->capture };
	gpu->drivers = (struct probe_set){ .prober = prober, .pid = PROBE_EVERY_PROCESS };
	kernel__handle(parts->kernel, RECORD_LAUNCH, on_record, gpu);
	kernel__handle(parts->kernel, RECORD_SYNC, on_sync, gpu);
	*out = gpu;
	return 0;
}

void gpu__free(struct gpu *gpu)
{
	if (!gpu)
		return;
	probe_set__clear(&gpu->drivers);
	prober__free(gpu->host.prober);
	prober__free(gpu->host.syncs.entries);
	prober__free(gpu->host.syncs.returns);
	modes__free(gpu->host.modes);
	vector__free(&gpu->tracers);
	free(gpu);
}
