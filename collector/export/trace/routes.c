#include "collector/export/trace/routes.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "collector/coordination/fields.h"
#include "collector/export/gzip.h"
#include "collector/export/profile/routes.h"
#include "collector/export/trace/format.h"
#include "collector/export/trace/rank_stream.h"
#include "collector/export/trace/summary.h"
#include "collector/export/trace/thread_dump.h"

#define FIELD(name) offsetof(struct trace_query, name)
#define MAX_NOTES_PER_LIST 10

static const char *const trace_formats[] = {
	[TRACE_CHROME] = "chrome", [TRACE_PERFETTO] = "perfetto", NULL
};
static const char *const dump_formats[] = { "text", "json", NULL };

const struct option_row capture_query_rows[] = {
	{ "capture", OPTION_STRING, FIELD(capture), "ID", .help = "This capture, not the latest" },
	{ "rank", OPTION_INTEGER, FIELD(rank), "N", NULL,
	  "Only this rank, with its helper processes", .max = INT32_MAX },
	{ 0 },
};

const struct option_row trace_format_rows[] = {
	{ "format", OPTION_CHOICE, FIELD(format), NULL, NULL,
	  "Chrome's JSON, or for large jobs Perfetto's protobuf, which a .pftrace PATH implies",
	  .choices = trace_formats },
	{ "own-clocks", OPTION_FLAG, FIELD(own_clocks),
	  .help = "Leave each node's times by its own clock" },
	{ 0 },
};

static const struct option_row dump_format_rows[] = {
	{ "format", OPTION_CHOICE, FIELD(format), NULL, "text", .choices = dump_formats },
	{ 0 },
};

static const struct option_row route_rows[] = {
	{ "job", OPTION_STRING, .offset = FIELD(job) },
	{ 0 },
};

static const struct option_row gzip_rows[] = {
	{ "gzip", OPTION_FLAG, .offset = FIELD(gzip) },
	{ 0 },
};

/* A request for a capture, once it has been found. */
struct target {
	struct trace_query query;
	struct store_job job;
	struct store_selection selection;
	struct store_losses losses;
	struct timeline timeline;
	json_t *summary;
	json_t *annotations; /* made once, since each rank's file has them too */
};

int api__find_capture(struct api_call *call, const struct store_job *job, const char *wanted,
		      bool dump, struct store_selection *out)
{
	/* A thread dump has no timeline, and a timeline has no dump. */
	const struct store_capture *latest = store_job__latest_capture(job, dump);

	if (!latest && (wanted || dump) && job->captures.count)
		latest = &job->captures.items[job->captures.count - 1];
	if (!latest)
		return api__fail(
			call, API_NOT_FOUND,
			"job '%s' has no capture; make one with 'lockstep capture --job %s' "
			"while it runs, or start it with 'lockstep run --capture'",
			job->name, job->name);
	*out = (struct store_selection){ .job = job->name, .capture = wanted ?: latest->id };
	vector__each(capture, &job->captures)
		if (!wanted || !strcmp(capture->id, wanted))
			return 0;
	return api__fail(call, API_NOT_FOUND,
			 "job '%s' has no capture '%s'; its latest is '%s', and "
			 "'lockstep jobs --json' lists all",
			 job->name, wanted, latest->id);
}

static void clear_target(struct target *target)
{
	json_decref(target->summary);
	json_decref(target->annotations);
	timeline__clear(&target->timeline);
	store_losses__clear(&target->losses);
	store_job__clear(&target->job);
}

/* The caller clears the target. */
static int find_target(struct api_call *call, const struct option_row *format_rows,
		       struct target *target)
{
	struct trace_query *query = &target->query;
	const struct option_group groups[] = {
		{ route_rows, query },
		{ capture_query_rows, query },
		{ stack_view_rows, &query->view },
		{ format_rows, query },
		{ format_rows == trace_format_rows ? gzip_rows : NULL, query },
		{ 0 },
	};
	bool dump = format_rows == dump_format_rows;
	int err;

	*target = (struct target){ .query = TRACE_QUERY_INIT };
	err = api__parse(call, groups) ?: api__find_job(call, query->job, &target->job);
	err = err
		      ?: api__find_capture(call, &target->job, query->capture, dump,
					   &target->selection);
	return err ?: api__check_rank(call, &target->job, query->rank);
}

static int add_warnings(json_t *own, const json_t *more)
{
	json_t *before = json_copy(own), *warning;
	int failed = !before;
	size_t i;

	json_array_foreach(more, i, warning)
		if (!list__has(before, warning))
			failed |= json_array_append(own, warning);
	json_decref(before);
	return failed;
}

static int summarise(const struct target *target, const struct timeline *timeline, json_t **out)
{
	json_t *summary = trace_summary__build(timeline, &target->job, &target->losses), *value;
	int failed = !summary;
	const char *key;

	json_object_foreach(target->annotations, key, value) {
		if (!strcmp(key, "warnings"))
			failed |= add_warnings(json_object_get(summary, key), value);
		else
			failed |= json_object_set(summary, key, value);
	}
	*out = summary;
	return failed ? -ENOMEM : 0;
}

static int load(struct api_call *call, struct target *target, trace_annotator annotate)
{
	const struct trace_query *query = &target->query;
	const struct timeline_options options = { .rank = query->rank,
						  .view = query->view,
						  .unaligned = query->own_clocks };
	int err = timeline__load(call->store, &target->selection, &options, &target->timeline);

	if (!err && query->rank >= 0 && !target->timeline.processes.values.count)
		return api__fail(call, API_NOT_FOUND,
				 "capture '%s' has no events of rank %" PRId64 "; leave out --rank",
				 target->selection.capture, query->rank);
	if (!err && annotate) {
		target->annotations = json_pack("{s[]}", "warnings");
		err = target->annotations ? annotate(call, &target->selection, target->annotations)
					  : -ENOMEM;
	}
	err = err ?: store__losses(call->store, &target->selection, &target->losses);
	return err ?: summarise(target, &target->timeline, &target->summary);
}

static void note_list(struct api_call *call, const json_t *summary, const char *name)
{
	json_t *list = json_object_get(summary, name), *item;
	size_t i, noted = 0, more = 0;

	json_array_foreach(list, i, item) {
		const char *kind = json_string_value(json_object_get(item, "kind"));
		const char *text = json_string_value(json_object_get(item, "message") ?: item);

		/* api__note_losses() tells of missing messages. */
		if (!text || (kind && !strcmp(kind, "missing_messages")))
			continue;
		if (noted++ < MAX_NOTES_PER_LIST)
			api__note(call, "%s", text);
		else
			more++;
	}
	if (more)
		api__note(call, "%zu more are under lockstep.%s in the trace", more, name);
}

static int note(struct api_call *call, const struct target *target)
{
	const json_t *clocks = json_object_get(target->summary, "clocks");

	note_list(call, target->summary, "warnings");
	note_list(call, target->summary, "broken_invariants");
	if (json_is_null(json_object_get(clocks, "uncertainty_ns")) && !target->query.own_clocks &&
	    target->query.rank < 0)
		api__note(
			call,
			"no all-reduce kernel or time service ties all the nodes' clocks together, "
			"so times on different nodes may not compare");
	return api__note_losses(call, &target->selection);
}

static const struct trace_format *format_of(const struct target *target)
{
	return target->query.format == TRACE_PERFETTO ? &perfetto_format : &chrome_format;
}

static int write_trace(struct api_call *call, const struct target *target,
		       struct timeline *timeline, json_t *summary, FILE *file)
{
	FILE *out = target->query.gzip ? gzip__open(file) : file;
	bool one_rank = timeline->rank >= 0 || file != call->out;
	int err;

	if (!out)
		return -ENOMEM;
	err = trace_format__write(format_of(target), call->store, timeline, summary, one_rank, out);
	if (out != file)
		(void)fclose(out); /* a failure shows on call->out, which the caller checks */
	return err;
}

int api__annotated_trace(struct api_call *call, trace_annotator annotate)
{
	struct target target;
	int err = find_target(call, trace_format_rows, &target) ?: load(call, &target, annotate);

	err = err ?: note(call, &target);
	if (!err) {
		call->content_type =
			target.query.gzip ? "application/gzip" : format_of(&target)->content_type;
		err = write_trace(call, &target, &target.timeline, target.summary, call->out);
	}
	clear_target(&target);
	return err;
}

/* A negative rank stands for all processes, which are then written as rank 0. */
static int write_rank(struct api_call *call, const struct target *target, int32_t rank)
{
	const struct timeline_options options = { .rank = rank,
						  .view = target->query.view,
						  .whole = &target->timeline };
	struct timeline timeline;
	json_t *summary = NULL;
	FILE *file = NULL;
	int err = timeline__load(call->store, &target->selection, &options, &timeline);

	err = err ?: summarise(target, &timeline, &summary);
	if (!err) {
		file = rank_stream__open_file(call->out, MAX(rank, 0));
		err = file ? write_trace(call, target, &timeline, summary, file) : -ENOMEM;
	}
	if (file && err) /* so that the reader does not take the file for whole */
		fputs("failed\n", call->out);
	if (file)
		(void)fclose(file);
	json_decref(summary);
	timeline__clear(&timeline);
	return err;
}

static int write_ranks(struct api_call *call, const struct target *target)
{
	const struct table *processes = &target->timeline.processes;
	int32_t previous = -1;
	size_t unranked = 0;
	int err = 0;

	table__each(struct timeline_process, process, processes)
		unranked += process->rank < 0;
	if (unranked && unranked < processes->values.count)
		api__note(call,
			  "processes with no rank (%zu), such as a launcher, are only in the "
			  "merged trace",
			  unranked);
	call->content_type = "application/octet-stream";
	rank_stream__begin(call->out);
	table__each(struct timeline_process, process, processes) {
		if (err || ferror(call->out) || process->rank <= previous)
			continue;
		previous = process->rank;
		err = write_rank(call, target, process->rank);
	}
	return unranked == processes->values.count ? write_rank(call, target, -1) : err;
}

int api__annotated_rank_traces(struct api_call *call, trace_annotator annotate)
{
	struct target target;
	int err = find_target(call, trace_format_rows, &target) ?: load(call, &target, annotate);

	target.query.gzip |= target.query.format != TRACE_PERFETTO;
	err = err ?: note(call, &target) ?: write_ranks(call, &target);
	clear_target(&target);
	return err;
}

int api__trace_summary(struct api_call *call)
{
	struct target target;
	int err = find_target(call, NULL, &target) ?: load(call, &target, NULL);

	err = err ?: api__reply_json(call, json_incref(target.summary));
	clear_target(&target);
	return err;
}

static int write_dump(struct api_call *call, const struct target *target,
		      const struct thread_dump *dump)
{
	if (!dump->threads.values.count)
		return api__fail(
			call, API_NOT_FOUND,
			"capture '%s' has no thread stacks%s; 'lockstep stacks %s' takes them "
			"while the job runs",
			target->selection.capture, target->query.rank < 0 ? "" : " of this rank",
			target->job.name);
	if (!strcmp(dump_formats[target->query.format], "json"))
		return api__reply_json(call, thread_dump__json(dump));
	call->content_type = "text/plain; charset=utf-8";
	thread_dump__write_text(dump, call->out);
	return 0;
}

int api__stacks(struct api_call *call)
{
	struct thread_dump dump = { 0 };
	struct target target;
	int err = find_target(call, dump_format_rows, &target);

	err = err
		      ?: thread_dump__load(call->store, &target.selection, target.query.rank,
					   target.query.view, &dump);
	err = err ?: api__note_losses(call, &target.selection) ?: write_dump(call, &target, &dump);
	thread_dump__clear(&dump);
	clear_target(&target);
	return err;
}
