/* from_timeline.c - sorts the events of a capture or an import into tracks, in one pass. */
#include <errno.h>
#include <string.h>

#include "collector/analysis/timeline.h"
#include "collector/report/lateness.h"
#include "collector/report/starvation.h"
#include "collector/report/track.h"

#define PYTHON_DETAIL "{\"cat\":\"python_function\""
#define UPDATE_PREFIX "Optimizer.step#"

/* What a chunk's index of a thread stands for. */
struct place {
	struct track *track;
	struct track_thread *thread;
	uint32_t pid;
};

struct loader {
	struct report *report;
	struct table tracks; /* by their rank */
	const struct node_clock *clock;
	const Wire__Batch *batch;
	struct place *places;
	const struct call **stacks, **names; /* by the chunk's indexes, once they are needed */
};

static void analyse_tracks(struct loader *l)
{
	table__each(struct track, track, &l->tracks) {
		if (!l->report->failed)
			track__analyse(track);
		track__clear(track);
	}
	table__clear(&l->tracks);
}

static const struct place *find_place(struct loader *l, uint32_t index)
{
	const Wire__Thread *wire = l->batch->threads[index];
	const Wire__Process *process = l->batch->processes[wire->process];
	const uint32_t key[] = { process->pid, wire->tid };
	struct place *place = &l->places[index];
	struct report_rank *rank;

	if (place->thread)
		return place;
	rank = report__rank(l->report, process->rank, process->pid, l->batch->node);
	place->track = rank ? table__get(&l->tracks, &rank, sizeof(void *)) : NULL;
	if (!place->track)
		return NULL;
	place->track->report = l->report;
	place->track->rank = rank;
	place->track->threads.value_bytes = sizeof(struct track_thread);
	place->thread = table__get(&place->track->threads, key, sizeof(key));
	place->pid = process->pid;
	if (!place->thread)
		return NULL;
	place->thread->helper = process->helper || !wire->tid;
	l->report->world_size = MAX(l->report->world_size, process->world_size);
	return place;
}

static const struct call *stack_of(struct loader *l, const Wire__Event *event)
{
	if (event->stack && !l->stacks[event->stack])
		l->stacks[event->stack] =
			call_tree__add_stack(&l->report->tree, l->batch, event->stack);
	return l->stacks[event->stack];
}

static int add_span(struct loader *l, const struct place *place, const Wire__Event *event,
		    struct stretch time)
{
	const char *name = l->batch->strings[event->name];
	struct call_span span = { time.start_ns, time.end_ns, NULL };

	if (!strncmp(name, UPDATE_PREFIX, strlen(UPDATE_PREFIX)) &&
	    vector__push(&place->track->updates, time.end_ns))
		return -ENOMEM;
	if (time.start_ns == time.end_ns ||
	    !strncmp(name, "ProfilerStep#", strlen("ProfilerStep#")))
		return 0;
	if (event->kind == WIRE__KIND__KIND_OPERATOR)
		span.call = stack_of(l, event);
	if (!span.call && !l->names[event->name])
		l->names[event->name] =
			call_tree__add_range(&l->report->tree, NULL, name,
					     !strncmp(l->batch->strings[event->detail],
						      PYTHON_DETAIL, strlen(PYTHON_DETAIL)));
	span.call = span.call ?: l->names[event->name];
	return span.call ? vector__push(&place->thread->spans, span) : -ENOMEM;
}

static int add_work(struct loader *l, const struct place *place, const Wire__Event *event,
		    struct stretch time)
{
	const struct report_sum amount = { 1, (double)(time.end_ns - time.start_ns) };
	struct track_work work = { time.start_ns, time.end_ns, event->correlation, place->pid,
				   WORK_COPY };
	const char *name = l->batch->strings[event->name];
	struct report_rank *rank = place->track->rank;
	struct shape_key shape = { 0 };

	if (event->kind == WIRE__KIND__KIND_KERNEL) {
		rank->kernels++;
		work.kind = collective__is_kernel(name) ? WORK_COMMUNICATION : WORK_COMPUTE;
		shape.kernel = report__add_kernel(l->report, name, stack_of(l, event), amount);
	}
	if (work.kind == WORK_COMPUTE) {
		for (size_t i = 0; i < event->n_grid; i++)
			shape.grid[i] = event->grid[i];
		for (size_t i = 0; i < event->n_block; i++)
			shape.block[i] = event->block[i];
		report__add(l->report, &rank->shapes, &shape, sizeof(shape), amount);
	}
	return vector__push(&place->track->work, work);
}

static int add_launch(struct loader *l, const struct place *place, const Wire__Event *event,
		      struct stretch time)
{
	place->thread->launches++;
	if (event->correlation &&
	    vector__push(&place->track->launches,
			 (struct track_launch){ event->correlation, place->pid, time.start_ns,
						time.end_ns, place->thread }))
		return -ENOMEM;
	/* In a capture, samples tell the same with a whole stack. */
	return l->clock->imported ? add_span(l, place, event, time) : 0;
}

static int add_stretch(struct loader *l, struct stretches *list, const Wire__Event *event,
		       struct stretch time, enum host_state state)
{
	time.call = stack_of(l, event);
	time.state = state;
	return vector__push(list, time);
}

static void add_collective(struct loader *l, const Wire__Event *event)
{
	const Wire__Total total = { .kind = event->kind,
				    .name = event->name,
				    .detail = event->detail,
				    .bytes = event->bytes,
				    .count = 1,
				    .weight = 1,
				    .duration_ns = (double)event->duration_ns };

	report__add_collective(l->report, l->batch, &total);
}

static int add_event(struct loader *l, const struct place *place, const Wire__Event *event,
		     struct stretch time)
{
	switch (event->kind) {
	case WIRE__KIND__KIND_OPERATOR:
		return add_span(l, place, event, time);
	case WIRE__KIND__KIND_SYNC:
		if (l->clock->imported)
			return add_span(l, place, event, time);
		time.call = call_tree__add(&l->report->tree, stack_of(l, event),
					   l->batch->strings[event->name], NULL, 0);
		return time.call ? vector__push(&place->thread->spans,
						(struct call_span){ time.start_ns, time.end_ns,
								    time.call })
				 : -ENOMEM;
	case WIRE__KIND__KIND_LAUNCH:
		return add_launch(l, place, event, time);
	case WIRE__KIND__KIND_KERNEL:
	case WIRE__KIND__KIND_COPY:
	case WIRE__KIND__KIND_MEMSET:
		return add_work(l, place, event, time);
	case WIRE__KIND__KIND_SAMPLE:
		return add_stretch(l, &place->thread->samples, event, time, HOST_RUNNING);
	case WIRE__KIND__KIND_BLOCKED:
		return add_stretch(l, &place->thread->waits, event, time, HOST_BLOCKED);
	case WIRE__KIND__KIND_RUNNABLE:
		return add_stretch(l, &place->thread->waits, event, time, HOST_RUNNABLE);
	case WIRE__KIND__KIND_STEP:
		place->thread->steps++;
		return vector__push(
			&place->track->rank->steps,
			(struct report_step){ .number = event->number,
					      .start_ns = time.start_ns,
					      .end_ns = time.end_ns,
					      .time_ns = (double)(time.end_ns - time.start_ns) });
	case WIRE__KIND__KIND_GPU_WINDOW:
		return event->number == WIRE__GPU_DETAIL__GPU_DETAIL_DEVICE
			       ? vector__push(&place->track->windows, time)
			       : 0;
	case WIRE__KIND__KIND_PAUSE:
		return vector__push(&place->track->pauses, time);
	case WIRE__KIND__KIND_COLLECTIVE:
	case WIRE__KIND__KIND_TRANSFER:
		add_collective(l, event);
		return 0;
	case WIRE__KIND__KIND_WARNING:
		report__note(l->report, "%s", l->batch->strings[event->name]);
		return 0;
	default:
		return 0;
	}
}

static int add_events(struct loader *l)
{
	const Wire__Batch *batch = l->batch;
	int err = 0;

	for (size_t i = 0; !err && i < batch->timeline->n_events; i++) {
		const Wire__Event *event = batch->timeline->events[i];
		const struct place *place = find_place(l, event->thread);
		uint64_t start_ns = clock__steady_ns(batch, timeline__start_ns(batch, event));
		struct stretch time = { .start_ns = MAX((int64_t)start_ns, 0) };

		time.end_ns = time.start_ns + (int64_t)MIN(event->duration_ns,
							   (uint64_t)(INT64_MAX - time.start_ns));
		err = place ? add_event(l, place, event, time) : -ENOMEM;
	}
	return err;
}

static int add_chunk(const Wire__Batch *batch, void *context)
{
	struct loader *l = context;
	struct report *report = l->report;
	const struct node_clock *clock = clocks__add(&report->clocks, batch);
	int err = -ENOMEM;

	if (!clock)
		return err;
	if (l->clock && clock != l->clock && (clock->imported || clock->node != l->clock->node))
		analyse_tracks(l);
	if (clock->imported)
		report->source = SOURCE_IMPORT;
	report->start_ns = MIN(report->start_ns, batch->start_ns);
	report->end_ns = MAX(report->end_ns, batch->end_ns);
	l->clock = clock;
	l->batch = batch;
	l->places = calloc(batch->n_threads + 1, sizeof(*l->places));
	l->stacks = calloc(batch->n_stacks, sizeof(void *));
	l->names = calloc(batch->n_strings, sizeof(void *));
	if (l->places && l->stacks && l->names)
		err = add_events(l) ?: matching__add(&report->matching, clock, batch);
	free(l->places);
	free(l->stacks);
	free(l->names);
	return err;
}

int report__load_timeline(struct report *report, struct store *store)
{
	struct loader l = { .report = report, .tracks = TABLE(struct track) };
	int err = store__each_batch(store, &report->selection, add_chunk, &l);

	report->failed |= err != 0;
	analyse_tracks(&l);
	err = err ?: matching__finish(&report->matching);
	if (err)
		return err;
	report__measure_lateness(report);
	err = report__finish(report);
	if (err)
		return err;
	report__find_stragglers(report);
	report__find_starvation(report);
	return report->failed ? -ENOMEM : 0;
}
