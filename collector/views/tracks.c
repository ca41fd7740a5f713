#include "collector/views/tracks.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/collective.h"
#include "common/macros.h"

static const struct placement {
	Wire__Kind event;
	enum track_kind track;
	const char *category;
} placements[] = {
	{ WIRE__KIND__KIND_STEP, TRACK_STEPS, "step" },
	{ WIRE__KIND__KIND_ACTION, TRACK_ACTIONS, "action" },
	{ WIRE__KIND__KIND_KERNEL, TRACK_STREAM, "kernel" },
	{ WIRE__KIND__KIND_COPY, TRACK_STREAM, "copy" },
	{ WIRE__KIND__KIND_MEMSET, TRACK_STREAM, "copy" },
	{ WIRE__KIND__KIND_COLLECTIVE, TRACK_COLLECTIVES, "collective" },
	{ WIRE__KIND__KIND_SAMPLE, TRACK_SAMPLES, "sample" },
	{ WIRE__KIND__KIND_OPERATOR, TRACK_THREAD, "operator" },
	{ WIRE__KIND__KIND_LAUNCH, TRACK_THREAD, "launch" },
	{ WIRE__KIND__KIND_SYNC, TRACK_THREAD, "wait" },
	{ WIRE__KIND__KIND_BLOCKED, TRACK_WAITS, "wait" },
	{ WIRE__KIND__KIND_RUNNABLE, TRACK_WAITS, "wait" },
};

struct pass {
	struct tracks *tracks;
	struct timeline *timeline;
	const struct node_clock *clock; /* of the batch */
};

static const struct placement *place(const struct tracks *tracks, const Wire__Event *event)
{
	for (size_t i = 0; i < ARRAY_SIZE(placements); i++)
		if (placements[i].event == event->kind)
			return tracks->host || placements[i].track < TRACK_THREAD ? &placements[i]
										  : NULL;
	return NULL;
}

static bool is_wanted(const struct tracks *tracks, const Wire__Process *process)
{
	vector__each(rank, &tracks->ranks)
		if (*rank == MAX(process->rank, -1))
			return tracks->host || !process->helper;
	return false;
}

static struct track *get_track(struct tracks *tracks, const struct timeline_thread *thread,
			       enum track_kind kind, const Wire__Event *event)
{
	bool of_thread = kind >= TRACK_THREAD, of_stream = kind == TRACK_STREAM;
	uint64_t id = of_stream ? event->stream : of_thread * thread->tid;
	uint32_t device = of_stream ? event->device : 0;
	uint64_t key[] = { (uintptr_t)thread->process, kind, device, id };
	struct track *track = table__get(&tracks->tracks, key, sizeof(key));

	if (track && !track->process)
		*track = (struct track){ thread->process, kind, device, id, thread->name, NULL };
	return track;
}

static int merge(struct tracks *tracks, const struct slice *slice)
{
	double scale = TRACK_BUCKETS / (double)(tracks->to_ns - tracks->from_ns);
	double start = ((double)slice->start_ns - (double)tracks->from_ns) * scale;
	double end = fmin(start + (double)MAX(slice->duration_ns, 1) * scale, TRACK_BUCKETS);
	struct track *track = slice->track;

	track->busy = track->busy ?: calloc(TRACK_BUCKETS, sizeof(*track->busy));
	if (!track->busy)
		return -ENOMEM;
	for (int i = (int)fmax(start, 0); i < end; i++)
		track->busy[i] += (float)(fmin(end, i + 1) - fmax(start, i));
	tracks->merged++;
	return 0;
}

static int compare_lengths(const void *left, const void *right)
{
	const struct slice *a = left, *b = right;

	return COMPARE(b->duration_ns, a->duration_ns);
}

/* Keeps at most the longest `max_slices`, and never only some of those that are equally long. */
static int thin_out(struct tracks *tracks)
{
	struct slice *slices = tracks->slices.items;
	size_t *count = &tracks->slices.count;
	int err = 0;

	if (*count <= tracks->max_slices)
		return 0;
	qsort(slices, *count, sizeof(*slices), compare_lengths);
	tracks->shortest_ns = slices[tracks->max_slices].duration_ns + 1;
	while (!err && *count && slices[*count - 1].duration_ns < tracks->shortest_ns)
		err = merge(tracks, &slices[--*count]);
	return err;
}

static const char *name_of(struct catalog *catalog, const Wire__Event *event,
			   const struct stack *stack)
{
	const char *name = catalog->batch->strings[event->name];
	const struct frame *leaf;
	char step[32];

	switch (event->kind) {
	case WIRE__KIND__KIND_STEP:
		snprintf(step, sizeof(step), "Step %" PRId64, event->number);
		return catalog__label(catalog, step);
	case WIRE__KIND__KIND_SAMPLE:
		leaf = stack->depth ? stack__python_leaf(stack) ?: stack->frames[stack->depth - 1]
				    : NULL;
		return leaf ? leaf->label : "[no stack]";
	case WIRE__KIND__KIND_BLOCKED:
		return "blocked";
	case WIRE__KIND__KIND_RUNNABLE:
		return "runnable";
	default:
		return name[0] ? catalog__string(catalog, name) : "[unnamed]";
	}
}

static int add_event(struct pass *pass, const Wire__Batch *batch, const Wire__Event *event)
{
	struct tracks *tracks = pass->tracks;
	struct catalog *catalog = &pass->timeline->catalog;
	const struct placement *placement = place(tracks, event);
	struct timeline_thread *thread;
	struct slice slice = { .duration_ns = (int64_t)MIN(event->duration_ns, INT64_MAX / 2),
			       .bytes = MIN(event->bytes, INT64_MAX) };

	if (!placement ||
	    !is_wanted(tracks, batch->processes[batch->threads[event->thread]->process]))
		return 0;
	thread = timeline__thread(pass->timeline, batch, event->thread);
	if (!thread)
		return 0;
	/* Every track is listed whatever the stretch, so that rows keep their places in a zoom. */
	slice.track = get_track(tracks, thread, placement->track, event);
	if (!slice.track)
		return -ENOMEM;
	slice.start_ns =
		(int64_t)(timeline__job_ns(pass->clock, batch, timeline__start_ns(batch, event)) -
			  pass->timeline->start_ns);
	if (slice.start_ns > tracks->to_ns || slice.start_ns < tracks->from_ns - slice.duration_ns)
		return 0;
	if (slice.duration_ns < tracks->shortest_ns)
		return merge(tracks, &slice);
	slice.stack = catalog__stack(catalog, event->stack);
	slice.name = slice.stack ? name_of(catalog, event, slice.stack) : NULL;
	if (!slice.name)
		return -ENOMEM;
	slice.category = placement->category;
	if (event->kind == WIRE__KIND__KIND_KERNEL && collective__is_kernel(slice.name))
		slice.category = "collective";
	return vector__push(&tracks->slices, slice)
		       ?: tracks->slices.count >= 2 * tracks->max_slices ? thin_out(tracks)
									 : 0;
}

static int add_batch(const Wire__Batch *batch, void *context)
{
	struct pass *pass = context;
	int err = catalog__enter(&pass->timeline->catalog, batch);

	pass->clock = clocks__find(pass->timeline->clocks, batch);
	for (size_t i = 0; !err && batch->timeline && i < batch->timeline->n_events; i++)
		err = add_event(pass, batch, batch->timeline->events[i]);
	return err;
}

static int compare_tracks(const void *left, const void *right)
{
	const struct track *a = *(void *const *)left, *b = *(void *const *)right;
	const struct timeline_process *p = a->process, *q = b->process;
	int order = COMPARE((uint32_t)p->rank, (uint32_t)q->rank) ?: COMPARE(p->helper, q->helper);

	order = order ?: COMPARE(p->trace_pid, q->trace_pid);
	order = order ?: COMPARE(a->kind, b->kind);
	return order ?: COMPARE(a->device, b->device) ?: COMPARE(a->id, b->id);
}

static int compare_starts(const void *left, const void *right)
{
	const struct slice *a = left, *b = right;

	return COMPARE(a->start_ns, b->start_ns) ?: compare_lengths(a, b);
}

int tracks__load(struct tracks *tracks, struct store *store, struct timeline *timeline)
{
	struct pass pass = { .tracks = tracks, .timeline = timeline };
	int err;

	tracks->tracks = TABLE(struct track);
	err = store__each_batch(store, &timeline->selection, add_batch, &pass) ?: thin_out(tracks);
	if (err)
		return err;
	table__sort(&tracks->tracks, compare_tracks);
	if (tracks->slices.count)
		qsort(tracks->slices.items, tracks->slices.count, sizeof(struct slice),
		      compare_starts);
	return 0;
}

void tracks__clear(struct tracks *tracks)
{
	table__each(struct track, track, &tracks->tracks)
		free(track->busy);
	table__clear(&tracks->tracks);
	vector__free(&tracks->slices);
	vector__free(&tracks->ranks);
}
