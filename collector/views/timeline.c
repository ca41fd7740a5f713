/* timeline.c - /api/v1/timeline: some ranks' tracks over a stretch of a capture. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "collector/api/values.h"
#include "collector/export/trace/routes.h"
#include "collector/export/trace/summary.h"
#include "collector/views/stream.h"
#include "collector/views/tracks.h"
#include "collector/views/views.h"

#define DEFAULT_RANKS 8
#define MAX_RANKS 64
#define LATEST_NS (INT64_MAX / 2)

struct view {
	const char *job, *capture, *ranks;
	int64_t max_slices;
	struct stack_view stack_view;

	struct timeline timeline;
	json_t *summary;
	struct tracks tracks;
	struct table texts, stacks; /* number their keys, which are pointers */
};

#define FIELD(name) offsetof(struct view, name)
static const struct option_row rows[] = {
	{ "job", OPTION_STRING, .offset = FIELD(job) },
	{ "capture", OPTION_STRING, .offset = FIELD(capture) },
	{ "ranks", OPTION_STRING, .offset = FIELD(ranks) },
	{ "host", OPTION_FLAG, .offset = FIELD(tracks.host) },
	{ "from-ns", OPTION_INTEGER, FIELD(tracks.from_ns), .min = -LATEST_NS, .max = LATEST_NS },
	{ "to-ns", OPTION_INTEGER, FIELD(tracks.to_ns), .min = -LATEST_NS, .max = LATEST_NS },
	{ "max-slices", OPTION_INTEGER, FIELD(max_slices), NULL, "50000", .min = 1,
	  .max = 1000000 },
	{ 0 },
};

static const char *const track_kinds[] = {
	[TRACK_STEPS] = "steps",     [TRACK_ACTIONS] = "actions",
	[TRACK_STREAM] = "stream",   [TRACK_COLLECTIVES] = "collectives",
	[TRACK_SAMPLES] = "samples", [TRACK_THREAD] = "thread",
	[TRACK_WAITS] = "waits",
};

static bool read_rank(const char **text, long *out)
{
	char *end;

	*out = strtol(*text, &end, 10);
	if (end == *text || *out < 0 || *out > INT32_MAX)
		return false;
	*text = end + strspn(end, " ");
	return true;
}

static int parse_ranks(struct api_call *call, const char *text, struct tracks *tracks)
{
	long first, last;

	for (const char *at = text; read_rank(&at, &first); at++) {
		last = first;
		if (*at == '-' && (at++, !read_rank(&at, &last)))
			break;
		if (last < first || last - first + (long)tracks->ranks.count >= MAX_RANKS)
			break;
		for (long rank = first; rank <= last; rank++)
			if (vector__push(&tracks->ranks, (int32_t)rank))
				return -ENOMEM;
		if (!*at)
			return 0;
		if (*at != ',')
			break;
	}
	return api__fail(call, API_BAD_REQUEST,
			 "ranks takes up to %d ranks, such as 0,4-7, not '%.100s'", MAX_RANKS,
			 text);
}

/* The capture's ranks. Unless some were named, it also chooses the first few. */
static json_t *list_ranks(struct view *view)
{
	json_t *ranks = json_array();
	int32_t previous = -1;
	int failed = 0;

	table__each(struct timeline_process, process, &view->timeline.processes) {
		if (process->rank <= previous)
			continue;
		previous = process->rank;
		failed |= json_array_append_new(ranks, json_integer(previous));
		if (!view->ranks && view->tracks.ranks.count < DEFAULT_RANKS)
			failed |= vector__push(&view->tracks.ranks, previous);
	}
	if (!view->ranks && (previous < 0 || view->tracks.host))
		failed |= vector__push(&view->tracks.ranks, -1);
	if (failed)
		json_decref(ranks);
	return failed ? NULL : ranks;
}

static json_t *describe_track(const struct track *track)
{
	const struct timeline_process *process = track->process;
	json_t *busy = track->busy ? json_array() : json_null();

	for (int i = 0; track->busy && i < TRACK_BUCKETS; i++)
		json_array_append_new(busy,
				      json_integer(MIN(llround(ceilf(100 * track->busy[i])), 100)));
	return json_pack(
		"{sI so sb ss ss sI ss sI sI ss so}", "number", (json_int_t)table__number(track),
		"rank", value__rank(process->rank), "helper", process->helper, "node",
		process->node, "process", process->name, "pid", (json_int_t)process->pid, "kind",
		track_kinds[track->kind], "device", (json_int_t)track->device, "id",
		(json_int_t)MIN(track->id, INT64_MAX), "thread", track->thread, "busy", busy);
}

static int write_number_of(struct table *table, const void *pointer, size_t index, FILE *out)
{
	void *entry = table__get(table, &pointer, sizeof(pointer));

	if (entry)
		stream__integer(out, index, table__number(entry));
	return entry ? 0 : -ENOMEM;
}

static const void *pointer_of(const void *entry)
{
	return *(const void *const *)table__key(entry);
}

static int write_slices(struct view *view, FILE *out)
{
	int err = 0;

	fputs("],\"slices\":[", out);
	vector__each(slice, &view->tracks.slices) {
		fputs(slice == view->tracks.slices.items ? "[" : ",[", out);
		stream__integer(out, 0, table__number(slice->track));
		stream__integer(out, 1, slice->start_ns);
		stream__integer(out, 1, slice->duration_ns);
		err = err ?: write_number_of(&view->texts, slice->name, 1, out);
		err = err ?: write_number_of(&view->texts, slice->category, 1, out);
		err = err ?: write_number_of(&view->stacks, slice->stack, 1, out);
		stream__integer(out, 1, (int64_t)slice->bytes);
		fputc(']', out);
	}
	fputs("],\"stacks\":[", out);
	table__each(char, entry, &view->stacks) {
		const struct stack *stack = pointer_of(entry);

		fputs(table__number(entry) ? ",[" : "[", out);
		for (size_t i = 0; i < stack->depth && !err; i++)
			err = write_number_of(&view->texts, stack->frames[i]->label, i, out);
		fputc(']', out);
	}
	fputs("],\"texts\":[", out);
	table__each(char, entry, &view->texts)
		err = err
			      ?: stream__value(out, table__number(entry),
					       json_string(pointer_of(entry)));
	fputs("]}\n", out);
	return err;
}

static int summarise(struct store *store, struct view *view, const struct store_job *job)
{
	struct store_losses losses = { 0 };
	int err = store__losses(store, &view->timeline.selection, &losses);

	view->summary = err ? NULL : trace_summary__build(&view->timeline, job, &losses);
	json_object_del(view->summary, "processes");
	store_losses__clear(&losses);
	return err ?: view->summary ? 0 : -ENOMEM;
}

static int write_view(struct api_call *call, struct view *view)
{
	struct timeline *timeline = &view->timeline;
	struct tracks *tracks = &view->tracks;
	int64_t length_ns = (int64_t)MIN(timeline->end_ns - timeline->start_ns, LATEST_NS);
	json_t *ranks;
	size_t count = 0;
	int err;

	tracks->max_slices = (size_t)view->max_slices;
	if (!api__parameter(call, "to-ns"))
		tracks->to_ns = MAX(length_ns, 1);
	if (tracks->from_ns >= tracks->to_ns)
		return api__fail(call, API_BAD_REQUEST, "from-ns must be less than to-ns");
	ranks = list_ranks(view);
	err = ranks ? tracks__load(tracks, call->store, timeline) : -ENOMEM;
	err = err
		      ?: stream__open(call->out,
				      json_pack("{ss ss sI sI sI sI sO sI sO}", "job",
						timeline->selection.job, "capture",
						timeline->selection.capture, "start_ns",
						(json_int_t)timeline->start_ns, "length_ns",
						(json_int_t)length_ns, "from_ns",
						(json_int_t)tracks->from_ns, "to_ns",
						(json_int_t)tracks->to_ns, "ranks", ranks, "merged",
						(json_int_t)tracks->merged, "summary",
						view->summary));
	json_decref(ranks);
	if (err)
		return err;
	fputs(",\"tracks\":[", call->out);
	table__each(struct track, track, &tracks->tracks)
		err = err ?: stream__value(call->out, count++, describe_track(track));
	return err ?: write_slices(view, call->out);
}

int api__timeline(struct api_call *call)
{
	struct view view = { .texts = TABLE(char), .stacks = TABLE(char) };
	const struct option_group groups[] = { { rows, &view },
					       { stack_view_rows, &view.stack_view },
					       { 0 } };
	struct timeline_options options = { .rank = -1 };
	struct store_selection selection;
	struct store_job job = { 0 };
	int err = api__parse(call, groups);

	if (!err && view.ranks)
		err = parse_ranks(call, view.ranks, &view.tracks);
	err = err ?: api__find_job(call, view.job, &job);
	err = err ?: api__find_capture(call, &job, view.capture, false, &selection);
	options.view = view.stack_view;
	err = err ?: timeline__load(call->store, &selection, &options, &view.timeline);
	err = err ?: summarise(call->store, &view, &job);
	err = err ?: write_view(call, &view);
	json_decref(view.summary);
	table__clear(&view.texts);
	table__clear(&view.stacks);
	tracks__clear(&view.tracks);
	timeline__clear(&view.timeline);
	store_job__clear(&job);
	return err;
}
