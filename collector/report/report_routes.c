#include "collector/report/report_routes.h"

#include <errno.h>
#include <string.h>

#include "collector/api/jobs.h"
#include "collector/coordination/fields.h"
#include "collector/export/wording.h"
#include "collector/monitor/ledger.h"
#include "collector/report/report_json.h"

#define FIELD(name) offsetof(struct report_query, name)
#define DEFAULT_RANGE_NS (3600 * NS_PER_S)
/* The diagnosis needs some windows around a capture. */
#define CAPTURE_MARGIN_NS (60 * NS_PER_S)
/* Unless it is given --from, it reads about this much, which takes a few seconds. */
#define DEFAULT_BYTES (250 * 1000 * 1000)
#define MOST_GAP_NOTES 5
#define EXACT_DIGITS 15

static const char *const formats[] = { "json", "text", NULL };

const struct option_row report_query_rows[] = {
	{ "capture", OPTION_STRING, FIELD(capture), "ID", .help = "This capture, not the latest" },
	{ "always-on", OPTION_FLAG, FIELD(always_on),
	  .help = "The last hour of always-on data, even if there is a capture" },
	{ "from", OPTION_TIME, FIELD(from_ns), "TIME", .help = "Always-on data from this time" },
	{ "to", OPTION_TIME, FIELD(to_ns), "TIME", .help = "Always-on data up to this time" },
	{ "top", OPTION_INTEGER, FIELD(top), "N", "10", "How many kernels to list", .min = 1,
	  .max = 100000 },
	{ 0 },
};

static const struct option_row route_rows[] = {
	{ "job", OPTION_STRING, .offset = FIELD(job) },
	{ "format", OPTION_CHOICE, FIELD(format), NULL, "json", .choices = formats },
	{ 0 },
};

static const struct store_capture *find_capture(const struct store_job *job, const char *id)
{
	vector__each(capture, &job->captures)
		if (!strcmp(capture->id, id) && !capture->dump)
			return capture;
	return NULL;
}

static int choose(struct api_call *call, const struct report_query *query,
		  const struct store_job *job, struct store_selection *out)
{
	bool wants_windows = query->always_on || query->from_ns || query->to_ns;
	const struct store_capture *capture = query->capture
						      ? find_capture(job, query->capture)
						      : store_job__latest_capture(job, false);
	uint64_t end_ns = MIN(query->to_ns ?: job->end_ns, job->end_ns);

	*out = (struct store_selection){ .job = job->name,
					 .from_ns = query->from_ns,
					 .to_ns = query->to_ns };
	if (query->capture && wants_windows)
		return api__fail(call, API_BAD_REQUEST, "give --capture or a time range, not both");
	if (query->to_ns && query->from_ns >= query->to_ns)
		return api__fail(call, API_BAD_REQUEST, "--from must be earlier than --to");
	if (query->capture && !capture)
		return api__fail(
			call, API_NOT_FOUND,
			"job '%s' has no timeline '%s'; 'lockstep jobs --json' lists its captures",
			job->name, query->capture);
	if (capture && !wants_windows && (query->capture || !capture->automatic))
		out->capture = capture->id;
	else if (!query->from_ns && end_ns > job->start_ns + DEFAULT_RANGE_NS)
		out->from_ns = end_ns - DEFAULT_RANGE_NS;
	return out->capture || query->from_ns ? 0 : store__narrow(call->store, out, DEFAULT_BYTES);
}

/* A straggler explains why the others wait for its ranks. */
static bool explains(const json_t *known, const json_t *fresh)
{
	return field__is(known, "kind", field__text(fresh, "kind")) ||
	       (field__is(known, "kind", "straggler") && field__is(fresh, "kind", "imbalance"));
}

static bool has_like(const json_t *findings, const json_t *finding)
{
	json_t *other;
	size_t i;

	json_array_foreach(findings, i, other)
		if (explains(other, finding) &&
		    json_equal(json_object_get(other, "ranks"), json_object_get(finding, "ranks")))
			return true;
	return false;
}

static int merge(json_t *findings, const struct diagnosis *diagnosis)
{
	json_t *before = json_copy(findings);
	int err = before ? 0 : -ENOMEM;

	vector__each(finding, &diagnosis->findings) {
		json_t *item = finding__json(finding);

		if (!item || (!has_like(before, item) && json_array_append(findings, item)))
			err = -ENOMEM;
		json_decref(item);
	}
	json_decref(before);
	return err;
}

static struct verdict conclude(const struct report *report, size_t findings)
{
	const struct diagnosis *review = &report->review;
	struct verdict verdict = report->diagnosis.verdict;

	if (!report->selection.capture || review->verdict.state > verdict.state)
		verdict = review->verdict;
	if (!findings)
		return verdict;
	/* What the windows alone gave must not stand beside further findings. */
	if (report->source != SOURCE_IMPORT && findings != review->findings.count)
		snprintf(verdict.reason, sizeof(verdict.reason), "There %s %zu finding%s.",
			 findings == 1 ? "is" : "are", findings, findings == 1 ? "" : "s");
	verdict.state = VERDICT_FINDINGS;
	return verdict;
}

static int review_around_capture(struct store *store, struct store_selection range,
				 struct report *report)
{
	uint64_t wanted_ns = range.from_ns;
	int err = store__narrow(store, &range, DEFAULT_BYTES);

	if (range.from_ns != wanted_ns)
		report__note(report,
			     "the job is large, so of its always-on data around the capture only "
			     "the %s from %s were diagnosed",
			     wording__duration((double)(range.to_ns - range.from_ns)).text,
			     wording__time(range.from_ns).text);
	return err ?: diagnosis__review(store, &range, clock__unix_ns(), NULL, &report->review);
}

/* Those that collectors stored, then those of the windows, then those of the timeline. */
static int gather_findings(struct api_call *call, const struct report_query *query,
			   struct report *report, json_t **findings, struct verdict *verdict)
{
	struct store_selection range = report->selection;
	struct ledger_query stored = { .job = range.job };
	int err;

	if (range.capture) {
		range.capture = NULL;
		range.from_ns = report->start_ns - MIN(report->start_ns, CAPTURE_MARGIN_NS);
		range.to_ns = report->end_ns + CAPTURE_MARGIN_NS;
	}
	if (query->capture || !report->selection.capture) {
		stored.from_ns = range.from_ns;
		stored.to_ns = range.to_ns;
	}
	/* A large job's windows may have been cut short, but its stored findings cost nothing. */
	if (!report->selection.capture && !query->from_ns)
		stored.from_ns =
			MIN(stored.from_ns, report->end_ns - MIN(report->end_ns, DEFAULT_RANGE_NS));
	err = ledger__list(call->store, &stored, findings);
	if (!err && report->selection.capture && report->source != SOURCE_IMPORT)
		err = review_around_capture(call->store, range, report);
	err = err ?: merge(*findings, &report->review) ?: merge(*findings, &report->diagnosis);
	*verdict = conclude(report, err ? 0 : json_array_size(*findings));
	return err;
}

static void add_notes(struct report *report, const struct report_query *query,
		      const struct store_job *job, const struct store_losses *losses)
{
	const struct store_selection *selection = &report->selection;
	const struct store_capture *capture =
		selection->capture ? find_capture(job, selection->capture) : NULL;

	if (capture && capture->complete_nodes < capture->nodes)
		report__note(report, "the capture is incomplete on %u of %u nodes",
			     capture->nodes - capture->complete_nodes, capture->nodes);
	if (job->imported_ns && report->source != SOURCE_IMPORT)
		report__note(report, "the job's imported files are left out; --capture import "
				     "reports on them");
	if (selection->from_ns && !query->from_ns)
		report__note(report,
			     "this covers only %s of the job's %s, from %s to %s; --from and --to "
			     "choose another time, and read all of it",
			     wording__duration((double)(report->end_ns - report->start_ns)).text,
			     wording__duration((double)(job->end_ns - job->start_ns)).text,
			     wording__time(report->start_ns).text,
			     wording__time(report->end_ns).text);
	if (!capture && report->kernels.values.count)
		report__note(report, "overlap, the causes of idle time and launch delay need a "
				     "timeline, which 'lockstep capture' records");
	table__each(struct report_collective, sum, &report->collectives)
		if (sum->matched <= 0 && sum->kernels.time_ns + sum->calls.time_ns > 0)
			report__note(report,
				     "where no waiting is shown, a collective's time includes it, "
				     "so its bandwidth is a lower bound");
	for (size_t i = 0; i < MIN(losses->gaps.count, MOST_GAP_NOTES); i++)
		report__note(report, "%s", wording__gap(&losses->gaps.items[i]).text);
	if (losses->gaps.count > MOST_GAP_NOTES)
		report__note(report, "there are %zu more such gaps, which --json lists",
			     losses->gaps.count - MOST_GAP_NOTES);
}

static int write_report(struct api_call *call, const struct report_query *query,
			const struct store_job *job, struct report *report)
{
	json_t *findings = NULL, *result = NULL;
	struct store_losses losses = { 0 };
	struct verdict verdict;
	int err = api__note_upkeep(call, &report->selection);

	err = err ?: store__losses(call->store, &report->selection, &losses);
	err = err ?: gather_findings(call, query, report, &findings, &verdict);
	if (!err) {
		add_notes(report, query, job, &losses);
		result = report__json(report, (size_t)query->top, verdict__json(&verdict),
				      json_incref(findings), api__describe_losses(&losses));
		err = result ? 0 : -ENOMEM;
	}
	if (result && !strcmp(formats[query->format], "text")) {
		call->content_type = "text/plain; charset=utf-8";
		report__write_text(result, call->out);
	} else if (result) {
		json_dumpf(result, call->out, JSON_INDENT(1) | JSON_REAL_PRECISION(EXACT_DIGITS));
		fputc('\n', call->out);
	}
	json_decref(result);
	json_decref(findings);
	store_losses__clear(&losses);
	return err;
}

int api__report(struct api_call *call)
{
	struct report_query query = { 0 };
	const struct option_group groups[] = { { route_rows, &query },
					       { report_query_rows, &query },
					       { 0 } };
	struct store_selection selection;
	struct store_job job = { 0 };
	struct report report;
	int err = api__parse(call, groups) ?: api__find_job(call, query.job, &job);

	err = err ?: choose(call, &query, &job, &selection);
	if (err) {
		store_job__clear(&job);
		return err;
	}
	report__init(&report, &selection);
	err = selection.capture ? report__load_timeline(&report, call->store)
				: report__load_windows(&report, call->store);
	if (!err && !selection.capture && !report.end_ns)
		err = api__fail(
			call, API_NOT_FOUND,
			"job '%s' has no always-on data in this time range; see 'lockstep jobs'",
			job.name);
	err = err ?: write_report(call, &query, &job, &report);
	report__clear(&report);
	store_job__clear(&job);
	return err;
}
