#include "collector/analysis/timeline.h"

#include <errno.h>
#include <string.h>

#include "collector/analysis/flows.h"
#include "common/clock.h"
#include "common/macros.h"

/* Above every pid that Linux gives out. */
#define FIRST_SPARE_PID 5000000

struct process_key {
	const void *place;
	uint64_t pid, start_ns;
};

struct member_key {
	const struct timeline_process *process;
	uint64_t id;
};

uint64_t timeline__start_ns(const Wire__Batch *batch, const Wire__Event *event)
{
	int64_t start_ns;

	if (__builtin_add_overflow((int64_t)batch->start_ns, event->start_ns, &start_ns))
		return INT64_MAX;
	return (uint64_t)MAX(start_ns, 0);
}

uint64_t timeline__end_ns(const Wire__Batch *batch, const Wire__Event *event)
{
	uint64_t start_ns = timeline__start_ns(batch, event);

	return start_ns + MIN(event->duration_ns, INT64_MAX - start_ns);
}

/* A step of the wall clock moves a process's start. Imported files may have equal pids. */
static struct process_key identify(const struct node_clock *clock, const Wire__Batch *batch,
				   const Wire__Process *wire)
{
	return (struct process_key){ clock->imported ? (const void *)clock : clock->node, wire->pid,
				     clock__steady_ns(batch, wire->start_ns) };
}

/* An agent may learn of the pod after the process's first events. */
static bool set_pod(struct catalog *catalog, struct timeline_process *process,
		    const Wire__Process *wire)
{
	char **strings = catalog->batch->strings;

	if (!process->pod || (!process->pod[0] && wire->pod)) {
		process->pod_namespace = catalog__string(catalog, strings[wire->pod_namespace]);
		process->pod = catalog__string(catalog, strings[wire->pod]);
		process->container = catalog__string(catalog, strings[wire->container]);
	}
	return process->pod_namespace && process->pod && process->container;
}

static struct timeline_process *
get_process(struct timeline *timeline, const struct node_clock *clock, const Wire__Process *wire)
{
	const char *node = clock->node;
	struct process_key key = identify(clock, timeline->catalog.batch, wire);
	struct timeline_process *process = table__get(&timeline->processes, &key, sizeof(key));

	if (!process)
		return NULL;
	/* A process can gain its name and rank at exec, after its first events. */
	if (!process->node || wire->rank >= 0 || process->rank < 0) {
		process->name = catalog__string(&timeline->catalog,
						timeline->catalog.batch->strings[wire->name]);
		process->rank = MAX(wire->rank, -1);
		process->world_size = wire->world_size;
		process->helper = wire->helper;
	}
	process->clock = !process->node || process->clock == clock ? clock : NULL;
	process->imported = clock->imported;
	process->node = node;
	process->pid = wire->pid;
	process->transfers.value_bytes = sizeof(struct timeline_collective);
	process->metadata.value_bytes = process->properties.value_bytes = sizeof(const char *);
	process->members.value_bytes = sizeof(const char *);
	return process->name && set_pod(&timeline->catalog, process, wire) ? process : NULL;
}

static struct timeline_thread *get_thread(struct timeline *timeline,
					  const struct timeline_process *process, uint32_t index)
{
	uint32_t tid = timeline->catalog.batch->threads[index]->tid;
	struct member_key key = { process, tid };
	struct timeline_thread *thread = table__get(&timeline->threads, &key, sizeof(key));

	if (!thread)
		return NULL;
	thread->process = process;
	thread->tid = tid;
	thread->name = catalog__thread(&timeline->catalog, index);
	return thread->name ? thread : NULL;
}

static int add_span(struct timeline *timeline, struct timeline_spans *spans,
		    const struct node_clock *clock, const Wire__Event *event)
{
	const Wire__Batch *batch = timeline->catalog.batch;
	uint32_t name = event->kind == WIRE__KIND__KIND_SAMPLE ? event->action : event->name;
	struct timeline_span span = {
		.start_ns = clock__steady_ns(batch, timeline__start_ns(batch, event)),
		.end_ns = clock__steady_ns(batch, timeline__end_ns(batch, event)),
		.clock = clock,
		.stack = catalog__nonempty(&timeline->catalog,
					   catalog__stack(&timeline->catalog, event->stack)),
		.name = catalog__string(&timeline->catalog, batch->strings[name]),
		.number = event->number,
	};

	return span.stack && span.name ? vector__push(spans, span) : -ENOMEM;
}

static int add_device_event(struct timeline *timeline, struct timeline_process *process,
			    const Wire__Event *event)
{
	struct member_key key = { process, event->device };
	struct timeline_device *device = table__get(&timeline->devices, &key, sizeof(key));

	if (!device || (!device->process && vector__push(&process->devices, device)))
		return -ENOMEM;
	device->process = process;
	device->index = event->device;
	if (event->kind == WIRE__KIND__KIND_DEVICE_SYNC ||
	    event->kind == WIRE__KIND__KIND_ALLOCATION)
		return 0;
	process->device_events++;
	return event->correlation ? vector__push(&process->executed, event->correlation) : 0;
}

static int add_transfer(struct timeline *timeline, struct timeline_process *process,
			const Wire__Event *event)
{
	char **strings = timeline->catalog.batch->strings;
	struct timeline_collective *transfer =
		table__get(&process->transfers, &event->correlation, sizeof(event->correlation));

	if (!transfer)
		return -ENOMEM;
	transfer->operation = catalog__string(&timeline->catalog, strings[event->name]);
	transfer->detail = catalog__string(&timeline->catalog, strings[event->detail]);
	transfer->sequence = event->number;
	transfer->bytes = event->bytes;
	return transfer->operation && transfer->detail ? 0 : -ENOMEM;
}

static int add_properties(struct timeline *timeline, struct timeline_process *process,
			  const Wire__Event *event)
{
	const char **value =
		table__get(&process->properties, &event->device, sizeof(event->device));

	if (value)
		*value = catalog__string(&timeline->catalog,
					 timeline->catalog.batch->strings[event->detail]);
	return value && *value ? 0 : -ENOMEM;
}

static int add_metadata(struct timeline *timeline, struct timeline_process *process,
			const Wire__Event *event)
{
	char **strings = timeline->catalog.batch->strings;
	struct table *table = event->number == 1 ? &process->members : &process->metadata;
	const char **value = table__get(table, strings[event->name], strlen(strings[event->name]));

	if (value)
		*value = catalog__string(&timeline->catalog, strings[event->detail]);
	return value && *value ? 0 : -ENOMEM;
}

static int add_event(struct timeline *timeline, struct timeline_process *process,
		     struct timeline_thread *thread, const struct node_clock *clock,
		     const Wire__Event *event)
{
	const char *name = timeline->catalog.batch->strings[event->name];

	timeline_process__note_correlation(process, event);
	switch (event->kind) {
	case WIRE__KIND__KIND_SAMPLE:
		return add_span(timeline, &thread->spans[SPAN_SAMPLE], clock, event);
	case WIRE__KIND__KIND_ACTION:
		return add_span(timeline, &thread->spans[SPAN_ACTION], clock, event);
	case WIRE__KIND__KIND_STEP:
		return add_span(timeline, &thread->spans[SPAN_STEP], clock, event);
	case WIRE__KIND__KIND_LAUNCH:
		return timeline_process__add_launch(process, event);
	case WIRE__KIND__KIND_DEVICE_PROPERTIES:
		return add_properties(timeline, process, event);
	case WIRE__KIND__KIND_DEVICE_SYNC:
	case WIRE__KIND__KIND_ALLOCATION:
	case WIRE__KIND__KIND_KERNEL:
	case WIRE__KIND__KIND_COPY:
	case WIRE__KIND__KIND_MEMSET:
		return add_device_event(timeline, process, event);
	case WIRE__KIND__KIND_GPU_WINDOW:
		process->traced_ns += event->duration_ns;
		return 0;
	case WIRE__KIND__KIND_TRANSFER:
		return process->imported ? 0 : add_transfer(timeline, process, event);
	case WIRE__KIND__KIND_METADATA:
		return add_metadata(timeline, process, event);
	case WIRE__KIND__KIND_MEMBER:
		process->complete |= event->number != 0;
		return 0;
	case WIRE__KIND__KIND_WARNING:
		return table__get(&timeline->warnings, name, strlen(name)) ? 0 : -ENOMEM;
	case WIRE__KIND__KIND_GAUGE:
	case WIRE__KIND__KIND_XID:
	case WIRE__KIND__KIND_BLOCKED:
	case WIRE__KIND__KIND_RUNNABLE:
	case WIRE__KIND__KIND_SYNC:
	case WIRE__KIND__KIND_COLLECTIVE:
	case WIRE__KIND__KIND_OPERATOR:
	case WIRE__KIND__KIND_THREAD:
	case WIRE__KIND__KIND_PAUSE:
	case WIRE__KIND__KIND_IMPORTED:
	case WIRE__KIND__KIND_FOREIGN:
		return 0;
	default:
		timeline->unknown_events++;
		return 0;
	}
}

static int add_sender(struct timeline *timeline, const struct node_clock *clock,
		      const Wire__Batch *batch)
{
	uintptr_t key = (uintptr_t)clock;
	struct timeline_sender *sender = table__get(&timeline->senders, &key, sizeof(key));
	int64_t start_ns = (int64_t)clock__steady_ns(batch, batch->start_ns);
	int64_t end_ns = (int64_t)clock__steady_ns(batch, batch->end_ns);

	if (!sender)
		return -ENOMEM;
	sender->node = clock->node;
	sender->clock = clock;
	if (!sender->chunks || start_ns < (int64_t)sender->start_ns)
		sender->start_ns = (uint64_t)start_ns;
	if (!sender->chunks || end_ns > (int64_t)sender->end_ns)
		sender->end_ns = (uint64_t)end_ns;
	sender->chunks++;
	sender->highest_chunk = MAX(sender->highest_chunk, batch->timeline->chunk);
	sender->finished |= batch->timeline->last;
	return 0;
}

static const Wire__Process *process_of(const Wire__Batch *batch, uint32_t thread_index)
{
	return batch->processes[batch->threads[thread_index]->process];
}

static bool is_selected(const struct timeline *timeline, const Wire__Process *process)
{
	return timeline->rank < 0 || process->rank == timeline->rank;
}

static const struct node_clock *get_clock(struct timeline *timeline, const Wire__Batch *batch)
{
	const struct node_clock *clock;

	if (timeline->clocks != &timeline->own_clocks)
		return clocks__find(timeline->clocks, batch);
	clock = clocks__add(&timeline->own_clocks, batch);
	return clock && !matching__add(&timeline->own_matching, clock, batch) ? clock : NULL;
}

static int add_chunk(const Wire__Batch *batch, void *context)
{
	struct timeline *timeline = context;
	const struct node_clock *clock = get_clock(timeline, batch);
	struct timeline_process *process = NULL;
	struct timeline_thread *thread = NULL;
	uint32_t thread_index = 0;
	int err;

	if (!clock)
		return -ENOMEM;
	err = catalog__enter(&timeline->catalog, batch) ?: add_sender(timeline, clock, batch);
	for (size_t i = 0; !err && i < batch->timeline->n_events; i++) {
		const Wire__Event *event = batch->timeline->events[i];

		if (!is_selected(timeline, process_of(batch, event->thread)))
			continue;
		if (!thread || thread_index != event->thread) {
			thread_index = event->thread;
			process = get_process(timeline, clock, process_of(batch, thread_index));
			thread = process ? get_thread(timeline, process, thread_index) : NULL;
		}
		err = thread ? add_event(timeline, process, thread, clock, event) : -ENOMEM;
	}
	return err;
}

static int compare_processes(const void *left, const void *right)
{
	const struct timeline_process *a = *(void *const *)left, *b = *(void *const *)right;
	int by_rank =
		COMPARE((uint32_t)a->rank, (uint32_t)b->rank) ?: COMPARE(a->helper, b->helper);

	return by_rank ?: strcmp(a->node, b->node) ?: COMPARE(a->pid, b->pid);
}

static int compare_spans(const void *left, const void *right)
{
	const struct timeline_span *a = left, *b = right;

	return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(b->end_ns, a->end_ns);
}

static int claim_pid(struct table *taken, uint32_t wanted, uint32_t *out)
{
	*out = wanted;
	if (wanted >= FIRST_SPARE_PID || table__find(taken, &wanted, sizeof(wanted)))
		*out = FIRST_SPARE_PID + (uint32_t)taken->values.count;
	return table__get(taken, out, sizeof(*out)) ? 0 : -ENOMEM;
}

static int align(struct timeline *timeline, bool unaligned)
{
	static const struct matching none;
	int err = matching__finish(&timeline->own_matching)
			  ?: clocks__solve(&timeline->own_clocks,
					   unaligned ? &none : &timeline->own_matching);

	table__each(struct timeline_sender, sender, &timeline->senders) {
		const struct node_clock *clock = sender->clock;

		timeline->start_ns =
			MIN(timeline->start_ns, node_clock__job_ns(clock, sender->start_ns));
		timeline->end_ns = MAX(timeline->end_ns, node_clock__job_ns(clock, sender->end_ns));
		timeline->base_ns =
			MIN(timeline->base_ns, node_clock__job_ns(clock, clock->first_ns));
	}
	timeline->start_ns = MIN(timeline->start_ns, timeline->end_ns);
	timeline->base_ns = MIN(timeline->base_ns, timeline->start_ns) / NS_PER_S * NS_PER_S;
	return err ?: matching__order(&timeline->own_matching);
}

static void order_spans(struct timeline_spans *spans)
{
	vector__each(span, spans) {
		span->start_ns = node_clock__job_ns(span->clock, span->start_ns);
		span->end_ns = MAX(node_clock__job_ns(span->clock, span->end_ns), span->start_ns);
	}
	if (spans->count)
		qsort(spans->items, spans->count, sizeof(*spans->items), compare_spans);
}

static int finish(struct timeline *timeline)
{
	struct table taken = { 0 };
	int err = 0;

	table__sort(&timeline->processes, compare_processes);
	table__each(struct timeline_process, process, &timeline->processes) {
		process->flow_base = timeline->flows;
		timeline->flows += timeline_process__join(process);
		err = err ?: claim_pid(&taken, process->pid, &process->trace_pid);
	}
	table__each(struct timeline_device, device, &timeline->devices)
		err = err ?: claim_pid(&taken, device->index, &device->trace_pid);
	table__each(struct timeline_thread, thread, &timeline->threads)
		for (int kind = 0; kind < SPAN_KINDS; kind++)
			order_spans(&thread->spans[kind]);
	table__clear(&taken);
	return err;
}

/* Narrows the selection to the node, and to the sender, that has all of the rank. */
static void borrow(struct timeline *timeline, const struct timeline *whole)
{
	const struct timeline_process *first = NULL;
	bool one_node = true, one_clock = true;

	timeline->clocks = whole->clocks;
	timeline->matching = whole->matching;
	timeline->start_ns = whole->start_ns;
	timeline->end_ns = whole->end_ns;
	timeline->base_ns = whole->base_ns;
	table__each(struct timeline_process, process, &whole->processes) {
		if (timeline->rank >= 0 && process->rank != timeline->rank)
			continue;
		first = first ?: process;
		one_node &= process->node == first->node;
		one_clock &= process->clock && process->clock == first->clock;
	}
	if (first && one_node)
		timeline->selection.node = first->node;
	if (first && one_clock)
		timeline->selection.agent_run = first->clock->agent_run;
}

int timeline__load(struct store *store, const struct store_selection *selection,
		   const struct timeline_options *options, struct timeline *out)
{
	int err;

	*out = (struct timeline){
		.selection = *selection,
		.rank = options->rank,
		.processes = TABLE(struct timeline_process),
		.devices = TABLE(struct timeline_device),
		.threads = TABLE(struct timeline_thread),
		.senders = TABLE(struct timeline_sender),
		.start_ns = UINT64_MAX,
		.base_ns = UINT64_MAX,
		.clocks = &out->own_clocks,
		.matching = &out->own_matching,
	};
	catalog__init(&out->catalog, options->view);
	clocks__init(&out->own_clocks);
	matching__init(&out->own_matching);
	if (options->whole)
		borrow(out, options->whole);
	err = store__each_batch(store, &out->selection, add_chunk, out);
	if (!err && !options->whole)
		err = align(out, options->unaligned);
	return err ?: finish(out);
}

void timeline__clear(struct timeline *timeline)
{
	table__each(struct timeline_process, process, &timeline->processes) {
		vector__free(&process->devices);
		vector__free(&process->launched);
		vector__free(&process->executed);
		table__clear(&process->transfers);
		vector__free(&process->optional);
		table__clear(&process->metadata);
		table__clear(&process->members);
		table__clear(&process->properties);
	}
	table__each(struct timeline_thread, thread, &timeline->threads)
		for (int kind = 0; kind < SPAN_KINDS; kind++)
			vector__free(&thread->spans[kind]);
	table__clear(&timeline->processes);
	table__clear(&timeline->devices);
	table__clear(&timeline->threads);
	table__clear(&timeline->senders);
	table__clear(&timeline->warnings);
	matching__clear(&timeline->own_matching);
	clocks__clear(&timeline->own_clocks);
	catalog__clear(&timeline->catalog);
}

struct timeline_thread *timeline__thread(const struct timeline *timeline, const Wire__Batch *batch,
					 uint32_t thread_index)
{
	const Wire__Process *wire = process_of(batch, thread_index);
	struct process_key process = identify(clocks__find(timeline->clocks, batch), batch, wire);
	struct member_key key = { table__find(&timeline->processes, &process, sizeof(process)),
				  batch->threads[thread_index]->tid };

	return is_selected(timeline, wire) ? table__find(&timeline->threads, &key, sizeof(key))
					   : NULL;
}

struct timeline_device *timeline__device(const struct timeline *timeline,
					 const struct timeline_process *process, uint32_t index)
{
	struct member_key key = { process, index };

	return table__find(&timeline->devices, &key, sizeof(key));
}
