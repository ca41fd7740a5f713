#include "agent/collectives/collectives.h"

#include <errno.h>
#include <string.h>

#include "agent/collectives/follower.h"
#include "agent/stacks/space.h"
#include "common/clock.h"
#include "common/log.h"
#include "lockstep.skel.h"

/* Of the overhead budget. */
#define BUDGET_SHARE 0.4

struct followed {
	struct process *process;
	struct follower *follower;
};

struct collectives {
	struct follower_host host;
	VECTOR(struct followed) followed;
	const struct process *forked; /* a helper that is being shown its parent's mappings */
	bool capture_all, stopped;
};

static enum follower_detail detail_for(const struct collectives *c, const struct process *process,
				       const struct capture *capture)
{
	if (gpu__is_off(process))
		return FOLLOW_NOTHING;
	if (c->capture_all || (capture && capture->request->with_stack))
		return FOLLOW_ALL_STACKS;
	return capture ? FOLLOW_ALL_CALLS : FOLLOW_THRIFTILY;
}

/* Makes one if there is none. NULL when out of memory. */
static struct follower *follower_of(struct collectives *c, struct process *process)
{
	struct follower *follower = process->slots[PROCESS_SLOT_COLLECTIVES];

	if (follower)
		return follower;
	follower = follower__new(&c->host, process);
	if (!follower || vector__push(&c->followed, (struct followed){ process, follower })) {
		if (follower)
			follower__free(follower, false);
		recorder__lose(c->host.parts.recorder, process->subject, LOSS_COLLECTIVES_DROPPED,
			       LOSS_UNKNOWN);
		return NULL;
	}
	process->slots[PROCESS_SLOT_COLLECTIVES] = follower;
	follower__set_detail(follower, detail_for(c, process, control__capture_of(process)));
	return follower;
}

static void remove_follower(struct collectives *c, struct process *process, bool gone)
{
	if (c->forked == process)
		c->forked = NULL;
	vector__each(item, &c->followed) {
		if (item->process != process)
			continue;
		follower__free(item->follower, gone);
		*item = c->followed.items[--c->followed.count];
		process->slots[PROCESS_SLOT_COLLECTIVES] = NULL;
		return;
	}
}

/* A rank's forks, such as its data loaders, have its libraries and cannot use its communicators. */
static void on_start(void *context, struct process *process, struct process *parent)
{
	struct collectives *c = context;

	c->forked = parent && process->subject->helper ? process : NULL;
}

static void on_exec(void *context, struct process *process)
{
	remove_follower(context, process, true);
}

static void on_process_exit(void *context, struct process *process)
{
	remove_follower(context, process, process->exited);
}

static void on_mapping(void *context, struct process *process, const struct mapping *mapping)
{
	struct collectives *c = context;
	struct follower *follower;
	bool wanted = false;

	for (int set = 0; mapping->object && set < SET_COUNT; set++)
		wanted |= function_set__is_in(set, object__name(mapping->object));
	if (!wanted || c->stopped || process == c->forked)
		return;
	follower = follower_of(c, process);
	if (follower)
		follower__add_file(follower, mapping->object);
}

static struct follower *follower_with_pid(const struct collectives *c, uint32_t pid)
{
	const struct process *process = processes__find(c->host.parts.processes, pid);

	return process ? process->slots[PROCESS_SLOT_COLLECTIVES] : NULL;
}

static void on_record(void *context, const struct record_header *header, size_t bytes)
{
	const struct collective_record *record = (const struct collective_record *)header;
	const struct collectives *c = context;
	struct follower *follower = follower_with_pid(c, header->pid);

	if (follower && bytes >= sizeof(*record) && record->function < collective_function_count)
		follower__add_record(follower, record, bytes);
	else
		recorder__lose(c->host.parts.recorder, NULL, LOSS_COLLECTIVES_DROPPED, 1);
}

static void on_kernel(void *context, const struct event *kernel, uint64_t launch_ns)
{
	struct follower *follower;

	if (!launch_ns || !kernel->name || !collective__is_kernel(kernel->name))
		return;
	follower = follower_with_pid(context, kernel->thread->subject->pid);
	if (follower)
		follower__add_kernel(follower, kernel, launch_ns);
}

static void collect(void *context, struct process *process, const struct capture *capture)
{
	struct follower *follower = process->slots[PROCESS_SLOT_COLLECTIVES];

	if (follower)
		follower__set_detail(follower, detail_for(context, process, capture));
}

static bool settle(void *context UNUSED, struct process *process, struct capture *capture,
		   bool force UNUSED)
{
	const struct follower *follower = process->slots[PROCESS_SLOT_COLLECTIVES];

	return !follower || !capture__is_exclusive(capture) ||
	       follower__is_settled(follower, capture__end_of(capture, process->pid));
}

static int start(void *context)
{
	struct collectives *c = context;
	struct lockstep_bpf *skeleton = kernel__skeleton(c->host.parts.kernel);

	for (size_t i = 0; i < collective_function_count; i++)
		skeleton->bss->collective_signatures[i] = collective_functions[i].signature;
	c->host.probers.targets_fd = bpf_map__fd(skeleton->maps.collective_targets);
	c->host.started_ns = clock__monotonic_ns();
	return 0;
}

static uint64_t tick(void *context, uint64_t now_ns)
{
	struct collectives *c = context;
	uint64_t next_ns = LOOP_NEVER;

	vector__each(item, &c->followed) {
		uint64_t due_ns;

		collect(c, item->process, control__capture_of(item->process));
		due_ns = follower__tick(item->follower, now_ns);
		next_ns = MIN(next_ns, due_ns);
	}
	return next_ns;
}

static void stop(void *context)
{
	struct collectives *c = context;

	c->stopped = true;
}

static int join_pipeline(struct collectives *c, struct control *control)
{
	const struct process_observer observer = { on_start, on_exec, on_mapping, on_process_exit,
						   c };
	const struct capture_source source = { .collect = collect, .settle = settle, .context = c };
	const struct loop_module module = {
		.start = start, .tick = tick, .stop = stop, .context = c
	};
	const struct pipeline_parts *parts = &c->host.parts;

	if (processes__observe(parts->processes, &observer) || loop__add(parts->loop, &module) ||
	    control__add_source(control, &source))
		return -ENOMEM;
	kernel__handle(parts->kernel, RECORD_COLLECTIVE, on_record, c);
	recorder__watch_kernels(parts->recorder, on_kernel, c);
	c->host.steps = steps__new(parts, control);
	return c->host.steps ? 0 : -ENOMEM;
}

int collectives__new(const struct pipeline_parts *parts, struct control *control,
		     const struct gpu_options *options, struct collectives **out)
{
	struct lockstep_bpf *skeleton = kernel__skeleton(parts->kernel);
	struct collectives *c = calloc(1, sizeof(*c));

	if (!c)
		goto fail;
	*out = c; /* once it has joined the pipeline, it must outlive the processes */
	c->capture_all = options->capture;
	c->host = (struct follower_host){
		.parts = *parts,
		.probers.entries = prober__new(skeleton->progs.collective, options->perf_uprobes),
		.probers.returns =
			prober__new(skeleton->progs.communicator_made, options->perf_uprobes),
		.allowance = BUDGET_SHARE * parts->budget,
		.interval_ns = options->interval_ns,
	};
	if (!c->host.probers.entries || !c->host.probers.returns || join_pipeline(c, control))
		goto fail;
	prober__use_returns(c->host.probers.returns);
	return 0;
fail:
	log_error("collectives: cannot set up probes: out of memory");
	return -ENOMEM;
}

void collectives__free(struct collectives *c)
{
	if (!c)
		return;
	steps__free(c->host.steps);
	prober__free(c->host.probers.entries);
	prober__free(c->host.probers.returns);
	vector__free(&c->followed);
	free(c);
}
