#include "collector/export/trace_routes.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "collector/export/chrome.h"
#include "collector/export/gzip.h"
#include "collector/export/profile_routes.h"
#include "collector/export/thread_dump.h"
#include "collector/export/trace_summary.h"

#define FIELD(name) offsetof(struct trace_query, name)
#define MAX_NOTES_PER_LIST 10

static const char *const trace_formats[] = { "chrome", NULL };
static const char *const dump_formats[] = { "text", "json", NULL };

const struct option_row capture_query_rows[] = {
	{ "capture", OPTION_STRING, FIELD(capture), "ID", .help = "This capture, not the latest" },
	{ "rank", OPTION_INTEGER, FIELD(rank), "N", NULL,
	  "Only this rank, with its helper processes", .max = INT32_MAX },
	{ 0 },
};

const struct option_row trace_format_rows[] = {
	{ "format", OPTION_CHOICE, FIELD(format), NULL, "chrome", "The trace's format",
	  .choices = trace_formats },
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
};

static int find_capture(struct api_call *call, struct target *target, bool dump)
{
	const struct store_job *job = &target->job;
	const char *wanted = target->query.capture;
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
	target->selection =
		(struct store_selection){ .job = job->name, .capture = wanted ?: latest->id };
	vector__each(capture, &job->captures)
		if (!wanted || !strcmp(capture->id, wanted))
			return 0;
	return api__fail(call, API_NOT_FOUND,
			 "job '%s' has no capture '%s'; its latest is '%s', and "
			 "'lockstep jobs --json' lists all",
			 job->name, wanted, latest->id);
}

/* The caller clears target->job. */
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
	int err;

	*target = (struct target){ .query = TRACE_QUERY_INIT };
	err = api__parse(call, groups) ?: api__find_job(call, query->job, &target->job);
	return err ?: find_capture(call, target, format_rows == dump_format_rows) ?: api__check_rank(call, &target->job, query->rank);
}

static int summarise(struct api_call *call, struct target *target, struct timeline *timeline,
		     json_t **out)
{
	struct store_losses losses = { 0 };
	int err = timeline__load(call->store, &target->selection, target->query.rank,
				 target->query.view, timeline);

	if (!err && target->query.rank >= 0 && !timeline->processes.values.count)
		return api__fail(call, API_NOT_FOUND,
				 "capture '%s' has no events of rank %" PRId64 "; leave out --rank",
				 target->selection.capture, target->query.rank);
	err = err ?: store__losses(call->store, &target->selection, &losses);
	if (!err) {
		*out = trace_summary__build(timeline, &target->job, &losses);
		err = *out ? 0 : -ENOMEM;
	}
	store_losses__clear(&losses);
	return err;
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

static int write_trace(struct api_call *call, bool gzip, struct timeline *timeline, json_t *summary)
{
	FILE *out = gzip ? gzip__open(call->out) : call->out;
	int err;

	if (!out)
		return -ENOMEM;
	if (gzip)
		call->content_type = "application/gzip";
	err = chrome__write(call->store, timeline, summary, out);
	if (gzip)
		(void)fclose(out); /* a failure shows on call->out, which the caller checks */
	return err;
}

int api__annotated_trace(struct api_call *call, trace_annotator annotate)
{
	struct timeline timeline = { 0 };
	json_t *summary = NULL;
	struct target target;
	int err = find_target(call, trace_format_rows, &target)
			  ?: summarise(call, &target, &timeline, &summary);

	if (!err && annotate)
		err = annotate(call, &target.selection, summary);
	if (!err) {
		note_list(call, summary, "warnings");
		note_list(call, summary, "broken_invariants");
		err = api__note_losses(call, &target.selection)
			      ?: write_trace(call, target.query.gzip, &timeline, summary);
	}
	json_decref(summary);
	timeline__clear(&timeline);
	store_job__clear(&target.job);
	return err;
}

int api__trace_summary(struct api_call *call)
{
	struct timeline timeline = { 0 };
	json_t *summary = NULL;
	struct target target;
	int err = find_target(call, NULL, &target) ?: summarise(call, &target, &timeline, &summary);

	if (!err)
		err = api__reply_json(call, summary);
	timeline__clear(&timeline);
	store_job__clear(&target.job);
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
	store_job__clear(&target.job);
	return err;
}
