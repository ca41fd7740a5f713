#include "collector/metrics/meter.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "collector/diagnosis/digest.h"
#include "collector/diagnosis/finding.h"
#include "collector/monitor/ledger.h"
#include "collector/store/sql.h"
#include "common/clock.h"

#define ACTIVE_NS (60 * NS_PER_S) /* a job or a node that has sent nothing for longer has gone */
#define RECENT_NS (20 * NS_PER_S) /* the last part of a job, which its figures describe */

enum figure {
	FIGURE_RANKS,
	FIGURE_STEP,
	FIGURE_GPU_IDLE,
	FIGURE_OVERHEAD,
	FIGURE_FINDINGS,
	FIGURE_COUNT,
};

/* Prometheus gives the label `job` a meaning of its own, so ours is `workload`. */
static const char *const families[FIGURE_COUNT][2] = {
	[FIGURE_RANKS] = { "lockstep_job_ranks", "Ranks that have been seen." },
	[FIGURE_STEP] = { "lockstep_job_step_seconds", "The recent mean step time." },
	[FIGURE_GPU_IDLE] = { "lockstep_job_gpu_idle_ratio", "The recent idle share of its GPUs." },
	[FIGURE_OVERHEAD] = { "lockstep_job_overhead_ratio",
			      "The share of its busiest thread that lockstep has taken." },
	[FIGURE_FINDINGS] = { "lockstep_job_findings", "Its open findings." },
};

struct job_figures {
	char *name;
	double values[FIGURE_COUNT]; /* NAN where unknown */
};

struct survey {
	int64_t nodes;
	json_t *findings; /* the open ones */
	VECTOR(struct job_figures) jobs;
};

const struct option_row meter_option_rows[] = {
	{ "metrics-jobs", OPTION_INTEGER, offsetof(struct meter, max_jobs), "N", "50",
	  "Give this many running jobs metrics of their own", .max = 10000 },
	{ 0 },
};

static void write_ingestion(const struct ingest_counters *counters, struct metrics *m)
{
	metrics__family(m, "lockstep_collector_messages_total", "Messages read, by topic.");
	for (int topic = 0; topic < TOPIC_COUNT; topic++)
		metrics__add(m, LABELS("topic", topic__suffix(topic)),
			     (double)counters->messages[topic]);
	metrics__single(m, "lockstep_collector_message_bytes_total", "Bytes of those messages.",
			(double)counters->bytes);
	metrics__single(m, "lockstep_collector_messages_set_aside_total",
			"Messages that were damaged, too large or from a newer release.",
			(double)counters->set_aside);
	metrics__single(m, "lockstep_collector_lag_seconds",
			"The age of the message being stored; 0 when none waits.",
			(double)counters->lag_ns / NS_PER_S);
}

static void write_monitor(const struct monitor_counters *counters, struct metrics *m)
{
	metrics__single(m, "lockstep_collector_diagnoses_total", "Looks at a job for findings.",
			(double)counters->looks);
	metrics__single(m, "lockstep_collector_diagnoses_failed_total", "Looks that failed.",
			(double)counters->failed_looks);
	metrics__family(m, "lockstep_collector_alerts_total", "Posts to the webhook, by result.");
	metrics__add(m, LABELS("result", "sent"), (double)counters->alerts_sent);
	metrics__add(m, LABELS("result", "retried"), (double)counters->alerts_retried);
	metrics__add(m, LABELS("result", "dropped"), (double)counters->alerts_dropped);
}

static double count_findings(const json_t *findings, const char *key, const char *value)
{
	double count = 0;

	for (size_t i = 0; i < json_array_size(findings); i++) {
		const json_t *member = json_object_get(json_array_get(findings, i), key);

		count += !strcmp(json_string_value(member) ?: "", value);
	}
	return count;
}

static int take_job(struct sql_row *row, void *context)
{
	struct survey *survey = context;
	struct job_figures job = { sql__copy_text(row, 0), { [FIGURE_RANKS] = sql__real(row, 1) } };

	if (job.name && !vector__push(&survey->jobs, job)) {
		survey->jobs.items[survey->jobs.count - 1].values[FIGURE_FINDINGS] =
			count_findings(survey->findings, "job", job.name);
		return 0;
	}
	free(job.name);
	return -ENOMEM;
}

/* Jobs with findings come first, and then the largest. */
static int compare_jobs(const void *first, const void *second)
{
	const struct job_figures *a = first, *b = second;

	return COMPARE(b->values[FIGURE_FINDINGS] > 0, a->values[FIGURE_FINDINGS] > 0)
		       ?: COMPARE(b->values[FIGURE_RANKS], a->values[FIGURE_RANKS])
		       ?: strcmp(a->name, b->name);
}

static int add_row(const struct digest_row *row, void *sum)
{
	digest__add(sum, &row->digest);
	return 0;
}

static int measure(struct store *store, size_t jobs, struct job_figures *figures)
{
	struct store_selection recent = { .job = figures->name };
	struct store_job job = { 0 };
	struct digest sum = { 0 };
	int err = store__job(store, figures->name, &job);

	recent.from_ns = job.end_ns - MIN(job.end_ns, RECENT_NS);
	err = err
		      ?: digest__sample(store, &recent, &(struct digest_sample){ .jobs = jobs },
					add_row, &sum);
	figures->values[FIGURE_STEP] = digest__step_ns(&sum) / NS_PER_S;
	figures->values[FIGURE_GPU_IDLE] = digest__idle_share(&sum);
	figures->values[FIGURE_OVERHEAD] =
		job.overhead.observed_ns > 0 ? overhead_sum__share(&job.overhead) : NAN;
	store_job__clear(&job);
	return err;
}

static int take_survey(struct store *store, size_t max_jobs, struct survey *s)
{
	uint64_t since_ns = clock__unix_ns() - ACTIVE_NS;
	int err = store__begin(store);

	err = err
		      ?: ledger__list(store, &(struct ledger_query){ .filter = LEDGER_ONLY_OPEN },
				      &s->findings);
	err = err
		      ?: sql__integer(
				 store, &s->nodes,
				 "SELECT count(*) FROM nodes WHERE seen_ns > ? AND leaving = 0",
				 "u", since_ns);
	err = err
		      ?: sql__each(store, take_job, s,
				   "SELECT name, (SELECT count(DISTINCT rank) FROM ranks"
				   " WHERE job = jobs.id)"
				   " FROM jobs WHERE end_ns > ?",
				   "u", since_ns);
	if (s->jobs.count)
		qsort(s->jobs.items, s->jobs.count, sizeof(*s->jobs.items), compare_jobs);
	for (size_t i = 0; i < MIN(s->jobs.count, max_jobs) && !err; i++)
		err = measure(store, MIN(s->jobs.count, max_jobs), &s->jobs.items[i]);
	store__rollback(store);
	return err;
}

static void write_survey(const struct survey *s, size_t max_jobs, struct metrics *m)
{
	metrics__single(m, "lockstep_nodes", "Nodes whose agent is running.", (double)s->nodes);
	metrics__single(m, "lockstep_jobs", "Jobs that are running.", (double)s->jobs.count);
	metrics__family(m, "lockstep_findings", "Open findings, by kind.");
	for (int kind = 0; kind <= FINDING_GPU_IDLE; kind++)
		metrics__add(m, LABELS("kind", finding_kind__name(kind)),
			     count_findings(s->findings, "kind", finding_kind__name(kind)));
	for (int figure = 0; figure < FIGURE_COUNT; figure++) {
		metrics__family(m, families[figure][0], families[figure][1]);
		for (size_t i = 0; i < MIN(s->jobs.count, max_jobs); i++)
			if (!isnan(s->jobs.items[i].values[figure]))
				metrics__add(m, LABELS("workload", s->jobs.items[i].name),
					     s->jobs.items[i].values[figure]);
	}
}

/* A store that cannot be read is when the other metrics matter most, so they are still given. */
int meter__write(void *context, struct metrics *m)
{
	const struct meter *meter = context;
	struct survey survey = { 0 };
	struct store *store = NULL;
	int err = store__connect(meter->services->data_dir, meter->services->database, STORE_READ,
				 &store);

	err = err ?: take_survey(store, (size_t)meter->max_jobs, &survey);
	write_ingestion(meter->counters, m);
	write_monitor(meter->monitor, m);
	metrics__single(m, "lockstep_collector_store_up",
			"Whether the store can be read and written.",
			!err && !meter->counters->failing);
	if (!err)
		write_survey(&survey, (size_t)meter->max_jobs, m);
	vector__each(job, &survey.jobs)
		free(job->name);
	vector__free(&survey.jobs);
	json_decref(survey.findings);
	store__free(store);
	return 0;
}
