/* fleet.c - /api/v1/fleet: every job in a few figures, those that waste the most GPUs first. */
#include <errno.h>
#include <math.h>

#include "collector/analysis/table.h"
#include "collector/diagnosis/digest.h"
#include "collector/monitor/ledger.h"
#include "collector/store/sql.h"
#include "collector/views/stream.h"
#include "collector/views/views.h"

#define RUNNING_NS (60 * NS_PER_S) /* a job with data this young counts as running */

struct fleet_query {
	uint64_t period_ns;
	int64_t ended; /* how many ended jobs may still be measured */
	int64_t running;
};

static const struct option_row rows[] = {
	{ "period", OPTION_DURATION, offsetof(struct fleet_query, period_ns), NULL, "60s",
	  .min = NS_PER_S, .max = 3600 * NS_PER_S },
	{ "ended", OPTION_INTEGER, offsetof(struct fleet_query, ended), NULL, "20", .max = 1000 },
	{ 0 },
};

struct measure {
	struct digest sum;
	struct digest_sample sample;
	struct table gpus; /* the ranks that showed any sign of one */
};

struct entry {
	json_t *json;
	bool running;
	double wasted_gpus, cost;
	size_t recency;
};

static int add_row(const struct digest_row *row, void *context)
{
	const struct digest *digest = &row->digest;
	struct measure *measure = context;

	digest__add(&measure->sum, digest);
	if (digest->timed_ns <= 0 && digest->launches <= 0 && digest->utilization_readings <= 0)
		return 0;
	return table__get(&measure->gpus, &row->rank, sizeof(row->rank)) ? 0 : -ENOMEM;
}

/* NAN if no finding has a cost. */
static double largest_cost(const json_t *findings)
{
	double largest = NAN;
	json_t *finding;
	size_t i;

	json_array_foreach(findings, i, finding) {
		json_t *percent = json_object_get(json_object_get(finding, "cost"), "percent");

		if (percent)
			largest = fmax(largest, json_number_value(percent) / 100);
	}
	return largest;
}

static json_int_t count_ranks(const struct store_job *job)
{
	json_int_t count = 0;

	vector__each(rank, &job->ranks)
		count += rank == job->ranks.items || rank->rank != rank[-1].rank;
	return count;
}

static json_t *describe(const struct store_job *job, const struct measure *measure,
			const struct store_losses *losses, json_t *findings, struct entry *entry)
{
	const struct digest *sum = &measure->sum;
	size_t gpus =
		measure->gpus.values.count * measure->sample.agents / MAX(measure->sample.read, 1);
	double idle = digest__idle_share(sum);
	double overhead = job->overhead.observed_ns > 0 ? overhead_sum__share(&job->overhead) : NAN;

	/* What a finding costs is often idle time too, so the two do not add up. */
	entry->cost = largest_cost(findings);
	entry->wasted_gpus = gpus ? (double)gpus * fmin(fmax(idle, entry->cost), 1) : NAN;
	return json_pack(
		"{ss sb sb sI sI sI sI sI sI sb so so so so so sI sO}", "name", job->name,
		"running", entry->running, "imported", job->imported_ns != 0, "start_ns",
		(json_int_t)job->start_ns, "end_ns", (json_int_t)job->end_ns, "ranks",
		count_ranks(job), "nodes", (json_int_t)job->nodes.count, "captures",
		(json_int_t)job->captures.count, "gpus", (json_int_t)gpus, "measured",
		sum->observed_ns > 0, "step_ns", stream__real(digest__step_ns(sum)), "idle",
		stream__real(idle), "wasted_gpus", stream__real(entry->wasted_gpus), "overhead",
		stream__real(overhead), "coverage",
		stream__real(sum->traced_ns > 0 ? sum->traced_ns / sum->observed_ns : NAN),
		"losses", (json_int_t)losses->counters.count + (json_int_t)losses->gaps.count,
		"findings", findings);
}

static int load_entry(struct store *store, const char *name, struct fleet_query *query,
		      struct entry *entry)
{
	struct store_selection recent = { .job = name };
	struct measure measure = { .sample.jobs = (size_t)query->running, .gpus = TABLE(char) };
	struct store_losses losses = { 0 };
	struct store_job job = { 0 };
	json_t *findings = NULL;
	int err = store__job(store, name, &job);

	recent.from_ns = job.end_ns - MIN(job.end_ns, query->period_ns);
	entry->running = !job.imported_ns && job.end_ns + RUNNING_NS > clock__unix_ns();
	if (!err && (entry->running || query->ended-- > 0))
		err = digest__sample(store, &recent, &measure.sample, add_row, &measure);
	err = err ?: store__losses(store, &recent, &losses);
	if (!err)
		err = ledger__list(
			store, &(struct ledger_query){ .job = name, .filter = LEDGER_ONLY_OPEN },
			&findings);
	if (!err) {
		entry->json = describe(&job, &measure, &losses, findings, entry);
		err = entry->json ? 0 : -ENOMEM;
	}
	json_decref(findings);
	store_losses__clear(&losses);
	table__clear(&measure.gpus);
	store_job__clear(&job);
	return err;
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	int order = COMPARE(b->running, a->running);

	order = order ?: COMPARE(fmax(b->wasted_gpus, 0), fmax(a->wasted_gpus, 0));
	order = order ?: COMPARE(fmax(b->cost, 0), fmax(a->cost, 0));
	return order ?: COMPARE(a->recency, b->recency);
}

static int write_entries(const struct entry *entries, size_t count, uint64_t period_ns, FILE *out)
{
	int err = stream__open(out, json_pack("{sI sI}", "time_ns", (json_int_t)clock__unix_ns(),
					      "period_ns", (json_int_t)period_ns));

	fputs(",\"jobs\":[", out);
	for (size_t i = 0; i < count && !err; i++)
		err = stream__value(out, i, json_incref(entries[i].json));
	fputs("]}\n", out);
	return err;
}

int api__fleet(struct api_call *call)
{
	struct fleet_query query = { 0 };
	struct store_names names;
	struct entry *entries;
	int err = api__parse(call, (const struct option_group[]){ { rows, &query }, { 0 } });

	if (!err)
		err = sql__integer(call->store, &query.running,
				   "SELECT count(*) FROM jobs WHERE end_ns > ?", "u",
				   (uint64_t)(clock__unix_ns() - RUNNING_NS));
	err = err ?: store__job_names(call->store, &names);
	if (err)
		return err;
	entries = calloc(names.count + 1, sizeof(*entries));
	err = entries ? api__note_rejections(call) : -ENOMEM;
	for (size_t i = 0; i < names.count && !err; i++) {
		entries[i].recency = i;
		err = load_entry(call->store, names.items[i], &query, &entries[i]);
	}
	if (!err) {
		qsort(entries, names.count, sizeof(*entries), compare_entries);
		err = write_entries(entries, names.count, query.period_ns, call->out);
	}
	for (size_t i = 0; entries && i < names.count; i++)
		json_decref(entries[i].json);
	free(entries);
	store_names__clear(&names);
	return err;
}
