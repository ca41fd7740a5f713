#include "agent/pipeline.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "agent/collectives/collectives.h"
#include "agent/control/gpu_source.h"
#include "agent/gpu/library/clients.h"
#include "agent/marks/marks.h"
#include "agent/memory/shedder.h"
#include "agent/metrics/meter.h"
#include "agent/nvml/devices.h"
#include "agent/options.h"
#include "agent/overhead/overhead.h"
#include "agent/pods/pods.h"
#include "agent/probes/prober.h"
#include "agent/processes/samples.h"
#include "agent/python/python.h"
#include "agent/shipping/crashes.h"
#include "agent/shipping/shipper.h"
#include "agent/stacks/stacks.h"
#include "agent/vitals/vitals.h"
#include "agent/waits/dumps.h"
#include "agent/waits/listing.h"
#include "agent/waits/waits.h"
#include "common/clock.h"
#include "common/log.h"

/* A turn finds the caches cold, so it waits until it has many samples to handle. */
#define SAMPLES_PER_DRAIN 100
#define SHORTEST_DRAIN_INTERVAL_NS (100 * NS_PER_MS)
#define LONGEST_DRAIN_INTERVAL_NS (500 * NS_PER_MS)
#define SCAN_INTERVAL_NS (10 * NS_PER_S)
#define UPKEEP_INTERVAL_NS NS_PER_S

struct pipeline {
	const struct agent_options *options;
	struct pipeline_parts parts;
	struct shipper *shipper;
	struct samples *samples;
	struct thread_listing *listing;
	struct waits *waits;
	struct dumps *dumps;
	struct clients *clients;
	struct devices *devices;
	struct overhead *overhead;
	struct marks *marks;
	struct collectives *collectives;
	struct vitals *vitals;
	struct control *control;
	struct meter *meter;
	struct shedder *shedder;
	uint64_t crashes;       /* of earlier runs, until a window has reported them */
	uint64_t samples_per_s; /* at most */
	int signal_fd;
	bool stopping, records_lost;
	uint64_t window_end_ns, scanned_ns, upkeep_ns;
};

static int out_of_memory(void)
{
	log_error("cannot start: out of memory");
	return -ENOMEM;
}

static void on_signal(void *context)
{
	struct pipeline *pipeline = context;

	pipeline->stopping = true;
}

/* Comes before any thread is made, so that each inherits the mask. */
static int catch_signals(struct pipeline *pipeline)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	pipeline->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	if (pipeline->signal_fd < 0 || loop__new(&pipeline->parts.loop) ||
	    loop__watch(pipeline->parts.loop, pipeline->signal_fd, on_signal, pipeline))
		return out_of_memory();
	return 0;
}

static int make_output(struct pipeline *pipeline)
{
	const struct agent_options *options = pipeline->options;
	struct pipeline_parts *parts = &pipeline->parts;
	struct shipper_options shipping = {
		.data_dir = options->data_dir,
		.spool_bytes = options->spool_bytes,
		.kafka = &options->kafka,
	};
	int err = shipper__new(&shipping, &pipeline->shipper);

	if (err)
		return err;
	parts->pool = pool__new();
	parts->outbox = outbox__new(options->node, shipper__send, pipeline->shipper);
	if (parts->pool && parts->outbox)
		parts->recorder = recorder__new(parts->pool, parts->outbox, clock__monotonic_ns());
	return parts->recorder ? 0 : out_of_memory();
}

static int make_input(struct pipeline *pipeline)
{
	struct pipeline_parts *parts = &pipeline->parts;
	const struct agent_options *options = pipeline->options;
	int err = kernel__open(&options->scope, &parts->kernel);

	err = err ?: pods__new(&options->cluster, options->data_dir, parts->loop, &parts->pods);
	if (err)
		return err;
	kernel__size_ring(parts->kernel, pipeline->samples_per_s, options->capture);
	parts->stacks = stacks__new(parts->pool, NULL);
	if (!parts->stacks)
		return out_of_memory();
	parts->processes = processes__new(&(struct processes_options){
		.pool = parts->pool,
		.stacks = parts->stacks,
		.kernel = parts->kernel,
		.pods = parts->pods,
		.job = options->job,
	});
	if (!parts->processes)
		return out_of_memory();
	if (python__new(parts, &parts->python))
		return out_of_memory();
	parts->resolver = resolver__new(&(struct resolver_options){
		.pool = parts->pool,
		.recorder = parts->recorder,
		.processes = parts->processes,
		.stacks = parts->stacks,
		.python = parts->python,
	});
	return parts->resolver ? 0 : out_of_memory();
}

static int make_control(struct pipeline *pipeline)
{
	const struct agent_options *options = pipeline->options;
	struct control_options control = {
		.node = options->node,
		.data_dir = options->data_dir,
		.kafka = &options->kafka,
		.sink = shipper__send,
		.sink_context = pipeline->shipper,
		.capture_all = options->capture ? options->capture_id : NULL,
	};

	return control__new(&pipeline->parts, &control, &pipeline->control);
}

/* Control comes last in every turn, when the others have delivered their events. */
static int connect_control(struct pipeline *pipeline)
{
	struct capture_source gpu = gpu_source__make(pipeline->parts.gpu);
	const struct agent_options *options = pipeline->options;
	struct abilities abilities = {
		.offcpu = !options->no_offcpu,
		.launch_windows = options->gpu.window_ns > 0,
		.fast_probes = !options->gpu.perf_uprobes && prober__has_multi_links(),
		.nvml = pipeline->devices != NULL,
	};

	control__set_abilities(pipeline->control, abilities);
	if (control__add_source(pipeline->control, &gpu) || control__connect(pipeline->control))
		return out_of_memory();
	return 0;
}

static int make_waits(struct pipeline *pipeline)
{
	const struct pipeline_parts *parts = &pipeline->parts;
	struct waits_options options = { .off = pipeline->options->no_offcpu,
					 .stacks_per_s = (uint64_t)pipeline->options->wait_stacks };

	pipeline->listing = thread_listing__new(parts);
	if (!pipeline->listing)
		return -ENOMEM;
	return waits__new(parts, pipeline->control, pipeline->listing, &options, &pipeline->waits)
		       ?: dumps__new(parts, pipeline->control, pipeline->listing, &pipeline->dumps);
}

static int make_modules(struct pipeline *pipeline)
{
	const struct agent_options *options = pipeline->options;
	const struct pipeline_parts *parts = &pipeline->parts;

	pipeline->samples = samples__new(parts, (unsigned int)options->hz);
	if (!pipeline->samples || make_waits(pipeline))
		return out_of_memory();
	if (marks__new(parts, pipeline->control, &pipeline->marks))
		return out_of_memory();
	pipeline->clients = clients__new(parts, options->gpu.perf_uprobes);
	if (!pipeline->clients)
		return out_of_memory();
	if (devices__new(parts, options->nvml_interval_ns, &pipeline->devices))
		return -ENOMEM;
	if (gpu__new(parts, &options->gpu, &pipeline->parts.gpu))
		return -ENOMEM;
	if (collectives__new(parts, pipeline->control, &options->gpu, &pipeline->collectives))
		return -ENOMEM;
	if (vitals__new(parts, &pipeline->vitals))
		return out_of_memory();
	if (shedder__new(parts, pipeline->control, options->memory_bytes, &pipeline->shedder))
		return out_of_memory();
	/* The last. */
	return overhead__new(parts, options->hz_is_chosen, &pipeline->overhead) ? out_of_memory()
										: 0;
}

/* Windows end on multiples of their length by the wall clock, so that those of all nodes line up.
 */
static uint64_t next_window_end_ns(const struct pipeline *pipeline, uint64_t now_ns)
{
	uint64_t window_ns = pipeline->options->window_ns;

	return now_ns + window_ns - (now_ns + clock__offset_ns()) % window_ns;
}

static void on_records(void *kernel)
{
	kernel__acknowledge(kernel);
}

static int start_sampling(struct pipeline *pipeline)
{
	const struct pipeline_parts *parts = &pipeline->parts;
	int err;

	/* Reads the kernel's symbols now. Later it would hold up a new process's first records. */
	stacks__kernel_frame(parts->stacks, 0, false);
	err = kernel__load(parts->kernel) ?: loop__start(parts->loop);
	if (err)
		return err;
	if (loop__watch(parts->loop, kernel__fd(parts->kernel), on_records, parts->kernel))
		return out_of_memory();
	if (pipeline->options->expected_program)
		python__expect(parts->python, parts->stacks, pipeline->options->expected_program);
	recorder__flush(parts->recorder, clock__monotonic_ns()); /* the first window starts here */
	err = processes__scan(parts->processes)
		      ?: kernel__start_sampling(parts->kernel, (unsigned int)pipeline->options->hz);
	pipeline->scanned_ns = clock__monotonic_ns();
	pipeline->window_end_ns = next_window_end_ns(pipeline, pipeline->scanned_ns);
	malloc_trim(0); /* libbpf has just freed the kernel's BTF */
	return err;
}

int pipeline__start(const struct agent_options *options, struct pipeline **out)
{
	struct pipeline *pipeline = calloc(1, sizeof(*pipeline));
	int err;

	if (!pipeline)
		return out_of_memory();
	pipeline->options = options;
	pipeline->parts.budget = options->budget;
	pipeline->samples_per_s = options->hz * MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
	err = catch_signals(pipeline) ?: make_output(pipeline) ?: make_input(pipeline);
	err = err ?: make_control(pipeline) ?: make_modules(pipeline) ?: connect_control(pipeline);
	err = err ?: meter__new(&pipeline->parts, options, pipeline->shipper, &pipeline->meter);
	err = err ?: start_sampling(pipeline);
	if (err) {
		pipeline__free(pipeline);
		return err;
	}
	pipeline->crashes = crashes__begin_run(options->data_dir);
	log_info("sampling at %d Hz as node %s", (int)options->hz, options->node);
	*out = pipeline;
	return 0;
}

static void on_kernel_loss(void *context, enum loss loss, uint64_t count)
{
	struct pipeline *pipeline = context;

	recorder__lose(pipeline->parts.recorder, NULL, loss, count);
	if (loss == LOSS_PROCESS_RECORDS_DROPPED)
		pipeline->records_lost = true;
}

static void drain(struct pipeline *pipeline)
{
	kernel__drain(pipeline->parts.kernel);
	kernel__collect_losses(pipeline->parts.kernel, on_kernel_loss, pipeline);
}

/* The records keep the table right. A scan finds only who left the scope, or whose record was lost.
 */
static void follow_processes(struct pipeline *pipeline, uint64_t drained_ns)
{
	processes__reap(pipeline->parts.processes, drained_ns);
	if (drained_ns < pipeline->upkeep_ns)
		return;
	pipeline->upkeep_ns = drained_ns + UPKEEP_INTERVAL_NS;
	if (!kernel__follow_cgroups(pipeline->parts.kernel) && !pipeline->records_lost &&
	    drained_ns < pipeline->scanned_ns + SCAN_INTERVAL_NS)
		return;
	processes__scan(pipeline->parts.processes);
	if (pipeline->records_lost) {
		processes__reload(pipeline->parts.processes);
		log_warn_limited("records about processes were lost to a full ring, so /proc was "
				 "read instead; lower --hz, or give the agent more CPU");
	}
	pipeline->records_lost = false;
	pipeline->scanned_ns = clock__monotonic_ns();
}

static void end_window(struct pipeline *pipeline, uint64_t end_ns)
{
	static const enum loss shipping_losses[] = { LOSS_MESSAGES_DAMAGED,
						     LOSS_MESSAGES_REJECTED };

	for (size_t i = 0; i < ARRAY_SIZE(shipping_losses); i++) {
		uint64_t count = shipper__take_lost(pipeline->shipper, shipping_losses[i]);

		if (count)
			recorder__lose(pipeline->parts.recorder, NULL, shipping_losses[i], count);
	}
	recorder__lose(pipeline->parts.recorder, NULL, LOSS_AGENT_CRASHES, pipeline->crashes);
	recorder__flush(pipeline->parts.recorder, end_ns);
	if (pipeline->crashes)
		crashes__note_reported(pipeline->options->data_dir);
	pipeline->crashes = 0;
}

static uint64_t drain_interval_ns(const struct pipeline *pipeline)
{
	uint64_t interval_ns = SAMPLES_PER_DRAIN * NS_PER_S / pipeline->samples_per_s;

	return MIN(MAX(interval_ns, SHORTEST_DRAIN_INTERVAL_NS), LONGEST_DRAIN_INTERVAL_NS);
}

/* Returns when the next turn is due. */
static uint64_t take_turn(struct pipeline *pipeline)
{
	const struct pipeline_parts *parts = &pipeline->parts;
	uint64_t start_ns = clock__monotonic_ns(), deadline_ns;

	drain(pipeline);
	deadline_ns = loop__tick(parts->loop, clock__monotonic_ns());
	if (start_ns >= pipeline->window_end_ns) {
		/* After a stall, one long window ends at the last boundary passed. */
		uint64_t next_ns = next_window_end_ns(pipeline, start_ns);
		uint64_t end_ns =
			MAX(pipeline->window_end_ns, next_ns - pipeline->options->window_ns);

		loop__flush(parts->loop, end_ns);
		end_window(pipeline, end_ns);
		pipeline->window_end_ns = next_ns;
	}
	follow_processes(pipeline, start_ns);
	stacks__trim(parts->stacks);
	pool__sweep(parts->pool);
	return MIN(deadline_ns,
		   MIN(pipeline->window_end_ns, start_ns + drain_interval_ns(pipeline)));
}

static void finish(struct pipeline *pipeline)
{
	const struct pipeline_parts *parts = &pipeline->parts;

	kernel__stop(parts->kernel);
	loop__stop(parts->loop);
	drain(pipeline);
	loop__flush(parts->loop, clock__monotonic_ns());
	processes__remove_all(parts->processes);
	control__finish(pipeline->control);
	end_window(pipeline, clock__monotonic_ns());
	crashes__end_run(pipeline->options->data_dir);
}

int pipeline__run(struct pipeline *pipeline)
{
	int err = 0;

	while (!err && !pipeline->stopping)
		err = loop__wait(pipeline->parts.loop, take_turn(pipeline));
	if (err)
		log_error("cannot wait for events: %s", strerror(-err));
	finish(pipeline);
	return err;
}

void pipeline__free(struct pipeline *pipeline)
{
	struct pipeline_parts *parts;

	if (!pipeline)
		return;
	parts = &pipeline->parts;
	if (parts->processes)
		processes__remove_all(parts->processes);
	meter__free(pipeline->meter);
	shedder__free(pipeline->shedder);
	collectives__free(pipeline->collectives);
	vitals__free(pipeline->vitals);
	gpu__free(parts->gpu);
	clients__free(pipeline->clients);
	control__free(pipeline->control);
	marks__free(pipeline->marks);
	devices__free(pipeline->devices);
	overhead__free(pipeline->overhead);
	samples__free(pipeline->samples);
	dumps__free(pipeline->dumps);
	waits__free(pipeline->waits);
	thread_listing__free(pipeline->listing);
	resolver__free(parts->resolver);
	python__free(parts->python);
	processes__free(parts->processes);
	pods__free(parts->pods);
	stacks__free(parts->stacks);
	kernel__free(parts->kernel);
	recorder__free(parts->recorder);
	outbox__free(parts->outbox);
	pool__free(parts->pool);
	shipper__free(pipeline->shipper);
	loop__free(parts->loop);
	if (pipeline->signal_fd > 0)
		close(pipeline->signal_fd);
	free(pipeline);
}
