#include "collector/export/profile/routes.h"

#include <inttypes.h>
#include <string.h>

#include "collector/export/profile/collapsed.h"
#include "collector/export/profile/flamegraph.h"
#include "collector/export/profile/kernels.h"
#include "collector/export/profile/pprof.h"
#include "collector/export/profile/pstats.h"
#include "collector/export/profile/text.h"
#include "collector/export/wording.h"
#include "collector/import/import.h"

#define FIELD(name) offsetof(struct profile_query, name)
#define PLAIN_TEXT "text/plain; charset=utf-8"

static const char *const grain_names[] = { "line", "function", NULL };
static const char *const format_names[] = { "text",         "collapsed", "svg",    "kernels",
					    "kernels-json", "pprof",     "pstats", NULL };
static const char *const diff_format_names[] = { "text", "collapsed", "svg", NULL };

const struct option_row profile_query_rows[] = {
	{ "type", OPTION_CHOICE, FIELD(type), NULL, "cpu", "What to add up",
	  .choices = profile_type_names },
	{ "rank", OPTION_INTEGER, FIELD(filter.rank), "N", NULL,
	  "Only this rank, with its helper processes", .max = INT32_MAX },
	{ "node", OPTION_STRING, FIELD(filter.node), "NAME", .help = "Only this node" },
	{ "action", OPTION_STRING, FIELD(filter.action), "NAME",
	  .help = "Only what happened in this named action" },
	{ "capture", OPTION_STRING, FIELD(filter.capture), "ID",
	  .help = "Only what this capture recorded" },
	{ "from", OPTION_TIME, FIELD(filter.from_ns), "TIME",
	  .help = "Only windows that end after this time, such as -5m" },
	{ "to", OPTION_TIME, FIELD(filter.to_ns), "TIME",
	  .help = "Only windows that start before this time" },
	{ "limit", OPTION_STRING, FIELD(limit), "ROWS|FRACTION", "30",
	  .help = "Length of a text table, such as 50, 0.1 or 100%" },
	{ "by", OPTION_CHOICE, FIELD(grain), NULL, "line", "What a Python row of a text table is",
	  .choices = grain_names },
	{ 0 },
};

const struct option_row profile_format_rows[] = {
	{ "format", OPTION_CHOICE, FIELD(format), NULL, NULL,
	  "The output's format (default by the file's extension, or text)",
	  .choices = format_names },
	{ 0 },
};

const struct option_row diff_rows[] = {
	{ "vs-rank", OPTION_INTEGER, FIELD(versus.rank), "N", NULL, "The second side's rank",
	  .max = INT32_MAX },
	{ "vs-node", OPTION_STRING, FIELD(versus.node), "NAME", .help = "The second side's node" },
	{ "vs-action", OPTION_STRING, FIELD(versus.action), "NAME",
	  .help = "The second side's action" },
	{ "vs-capture", OPTION_STRING, FIELD(versus.capture), "ID",
	  .help = "The second side's capture" },
	{ "vs-from", OPTION_TIME, FIELD(versus.from_ns), "TIME",
	  .help = "The second side's start" },
	{ "vs-to", OPTION_TIME, FIELD(versus.to_ns), "TIME", .help = "The second side's end" },
	{ "format", OPTION_CHOICE, FIELD(format), NULL, NULL,
	  "The output's format (default by the file's extension, or text)",
	  .choices = diff_format_names },
	{ 0 },
};

/* The command line gives these as arguments. */
static const struct option_row job_rows[] = {
	{ "job", OPTION_STRING, .offset = FIELD(filter.job) },
	{ 0 },
};
static const struct option_row versus_job_rows[] = {
	{ "job", OPTION_STRING, .offset = FIELD(filter.job) },
	{ "vs-job", OPTION_STRING, .offset = FIELD(versus.job) },
	{ 0 },
};

int api__check_rank(struct api_call *call, const struct store_job *job, int64_t rank)
{
	if (rank < 0)
		return 0;
	vector__each(known, &job->ranks)
		if (known->rank == rank)
			return 0;
	if (!job->ranks.count)
		return api__fail(call, API_NOT_FOUND, "job '%s' has no ranks; leave out --rank",
				 job->name);
	return api__fail(call, API_NOT_FOUND,
			 "job '%s' has no rank %" PRId64
			 "; its lowest is %d and its highest %d (see 'lockstep jobs')",
			 job->name, rank, job->ranks.items[0].rank,
			 job->ranks.items[job->ranks.count - 1].rank);
}

static int check_node(struct api_call *call, const struct store_job *job, const char *node)
{
	if (!node)
		return 0;
	vector__each(known, &job->nodes)
		if (!strcmp(*known, node))
			return 0;
	return api__fail(
		call, API_NOT_FOUND,
		"job '%s' did not run on node '%s'; 'lockstep jobs --json' lists its nodes",
		job->name, node);
}

static int check_capture(struct api_call *call, const struct store_job *job,
			 const struct profile_filter *filter)
{
	if (!filter->capture)
		return 0;
	if (filter->from_ns || filter->to_ns)
		return api__fail(call, API_BAD_REQUEST, "give --capture or a time range, not both");
	vector__each(known, &job->captures)
		if (!strcmp(known->id, filter->capture))
			return 0;
	return api__fail(call, API_NOT_FOUND,
			 "job '%s' has no capture '%s'; 'lockstep jobs --json' lists its captures",
			 job->name, filter->capture);
}

int api__check_filter(struct api_call *call, const struct profile_filter *filter,
		      struct store_job *out)
{
	int err;

	if (filter->to_ns && filter->from_ns >= filter->to_ns)
		return api__fail(call, API_BAD_REQUEST, "--from must be earlier than --to");
	err = api__find_job(call, filter->job, out);
	err = err ?: api__check_rank(call, out, filter->rank);
	err = err ?: check_node(call, out, filter->node);
	return err ?: check_capture(call, out, filter);
}

static const char *explain_emptiness(const struct profile *profile)
{
	static const char *const reasons[] = {
		[PROFILE_CPU] = "it ran on a CPU too briefly to be sampled",
		[PROFILE_OFFCPU] = "no waits were recorded",
		[PROFILE_GPU] =
			("no device work was timed; that takes a CUDA job with CUPTI and "
			 "liblockstep.so, which 'lockstep run' or CUDA_INJECTION64_PATH loads; "
			 "--type launch works without them"),
		[PROFILE_LAUNCH] = "no CUDA launch fell into a traced window",
		[PROFILE_SYNC] =
			"no CUDA call that synchronises or copies fell into a traced window",
	};

	if (!strcmp(profile->filter.capture ?: "", IMPORT_CAPTURE))
		return "an import has only the types gpu, launch and sync, if its files have "
		       "device work; see 'lockstep report'";
	return profile->end_ns ? reasons[profile->type]
			       : "it has no window in this time range; see 'lockstep jobs'";
}

/* An import has no windows, so it stands in for them. */
static struct profile_filter default_to_import(const struct store_job *job,
					       struct profile_filter filter)
{
	if (job->imported_ns && !job->samples && !filter.capture && !filter.from_ns &&
	    !filter.to_ns)
		filter.capture = IMPORT_CAPTURE;
	return filter;
}

int api__load_profile(struct api_call *call, struct catalog *catalog, enum profile_type type,
		      const struct profile_filter *filter, struct profile *out)
{
	struct store_job job = { 0 };
	int err = api__check_filter(call, filter, &job);
	const struct profile_filter chosen = default_to_import(&job, *filter);

	err = err ?: profile__load(call->store, catalog, type, &chosen, out);
	store_job__clear(&job);
	if (err)
		return err;
	if (filter->action && !out->saw_action)
		return api__fail(call, API_NOT_FOUND,
				 "there is no action '%s' in this part of job '%s'; "
				 "the text profile without --action lists the actions",
				 filter->action, filter->job);
	if (!out->rows.values.count)
		api__note(call, "the %s profile of %s is empty: %s", profile_type_names[type],
			  wording__selection(out).text, explain_emptiness(out));
	return 0;
}

static int parse(struct api_call *call, struct profile_query *query, const struct option_row *jobs,
		 const struct option_row *own, struct text_options *text)
{
	const struct option_group groups[] = {
		{ jobs, query },
		{ profile_query_rows, query },
		{ stack_view_rows, &query->view },
		{ own, query },
		{ 0 },
	};
	int err = api__parse(call, groups);

	if (err)
		return err;
	text->grain = query->grain;
	if (text_limit__parse(query->limit, &text->limit))
		return api__fail(
			call, API_BAD_REQUEST,
			"--limit takes a number of rows, or a fraction such as 0.1 or 10%%, "
			"not '%s'",
			query->limit);
	return 0;
}

static int write_text(struct api_call *call, const struct profile *profile,
		      const struct text_options *text)
{
	struct store_selection selection = profile_filter__selection(&profile->filter);
	struct store_losses losses = { 0 };
	int err = api__note_upkeep(call, &selection);

	err = err ?: store__losses(call->store, &selection, &losses);
	err = err ?: text__write_profile(profile, &losses, text, call->out);
	store_losses__clear(&losses);
	return err;
}

static void note_coverage(struct api_call *call, const struct profile *profile)
{
	if (profile && profile->present_ns > 0)
		api__note(call, "%s was %s", wording__selection(profile).text,
			  wording__coverage(profile).text);
}

static int write_profile(struct api_call *call, enum profile_format format,
			 const struct profile *profile, const struct profile *base,
			 const struct text_options *text)
{
	if (format == FORMAT_COLLAPSED || format == FORMAT_PSTATS) { /* these have no room for it */
		note_coverage(call, base);
		note_coverage(call, profile);
	}
	call->content_type = PLAIN_TEXT;
	switch (format) {
	case FORMAT_COLLAPSED:
		return collapsed__write(profile, base, call->out);
	case FORMAT_SVG:
		call->content_type = "image/svg+xml";
		return flamegraph__write(profile, base, call->out);
	case FORMAT_KERNELS:
		kernels__write_text(profile, text->limit, call->out);
		return 0;
	case FORMAT_KERNELS_JSON:
		call->content_type = "application/json";
		return kernels__write_json(profile, call->out);
	case FORMAT_PPROF:
		call->content_type = "application/octet-stream";
		return pprof__write(profile, call->out);
	case FORMAT_PSTATS:
		call->content_type = "application/octet-stream";
		return pstats__write(profile, call->out);
	default:
		return base ? text__write_diff(base, profile, text, call->out)
			    : write_text(call, profile, text);
	}
}

int api__note_profile_losses(struct api_call *call, const struct profile_filter *filter)
{
	struct store_selection selection = profile_filter__selection(filter);

	return api__note_losses(call, &selection);
}

int api__profile(struct api_call *call)
{
	struct profile_query query = PROFILE_QUERY_INIT;
	struct profile profile = { 0 };
	struct text_options text;
	struct catalog catalog;
	int err = parse(call, &query, job_rows, profile_format_rows, &text);

	if (err)
		return err;
	if (query.format == FORMAT_KERNELS || query.format == FORMAT_KERNELS_JSON)
		query.type = PROFILE_GPU;
	query.filter.pooled =
		query.format != FORMAT_PPROF; /* which labels each row with its rank */
	catalog__init(&catalog, query.view);
	err = api__load_profile(call, &catalog, query.type, &query.filter, &profile);
	if (!err && query.format > FORMAT_TEXT) /* the text has its losses in it */
		err = api__note_profile_losses(call, &profile.filter);
	if (!err)
		err = write_profile(call, query.format, &profile, NULL, &text);
	profile__clear(&profile);
	catalog__clear(&catalog);
	return err;
}

bool profile_query__complete(struct profile_query *query)
{
	const struct profile_filter *first = &query->filter;
	struct profile_filter *second = &query->versus;
	bool has_period = second->from_ns || second->to_ns || second->capture;
	bool named =
		has_period || second->job || second->rank >= 0 || second->node || second->action;

	second->job = second->job ?: first->job;
	second->node = second->node ?: first->node;
	second->action = second->action ?: first->action;
	if (second->rank < 0)
		second->rank = first->rank;
	if (!has_period) {
		second->capture = first->capture;
		second->from_ns = first->from_ns;
		second->to_ns = first->to_ns;
	}
	return named;
}

static bool is_same_selection(const struct profile_filter *a, const struct profile_filter *b)
{
	return !strcmp(a->capture ?: "", b->capture ?: "") && !strcmp(a->job, b->job) &&
	       a->from_ns == b->from_ns && a->to_ns == b->to_ns;
}

int api__diff(struct api_call *call)
{
	struct profile_query query = PROFILE_QUERY_INIT;
	struct profile base = { 0 }, other = { 0 };
	struct text_options text;
	struct catalog catalog;
	int err = parse(call, &query, versus_job_rows, diff_rows, &text);

	if (err)
		return err;
	if (!profile_query__complete(&query))
		return api__fail(
			call, API_BAD_REQUEST,
			"there is nothing to compare with; name a second job, or give "
			"--vs-rank, --vs-node, --vs-action, --vs-capture, --vs-from or --vs-to");
	query.filter.pooled = query.versus.pooled = true;
	catalog__init(&catalog, query.view);
	err = api__load_profile(call, &catalog, query.type, &query.filter, &base);
	err = err ?: api__load_profile(call, &catalog, query.type, &query.versus, &other);
	err = err ?: api__note_profile_losses(call, &base.filter);
	if (!err && !is_same_selection(&base.filter, &other.filter))
		err = api__note_profile_losses(call, &other.filter);
	if (!err)
		err = write_profile(call, query.format, &other, &base, &text);
	profile__clear(&base);
	profile__clear(&other);
	catalog__clear(&catalog);
	return err;
}
