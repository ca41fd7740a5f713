#include "collector/report/report_json.h"

#include <math.h>
#include <string.h>

#include "collector/api/values.h"
#include "collector/export/wording.h"
#include "common/clock.h"
#include "common/utf8.h"

#define STACKS_PER_CAUSE 5
#define CALLERS_PER_KERNEL 3
#define LATE_RANKS 8
#define MOST_STEPS 1000
#define LABEL_BYTES (2 * CALL_MAX_NAME_BYTES + 32)

static json_t *real(double value)
{
	return isfinite(value) ? json_real(round(value * 1000) / 1000) : json_null();
}

static json_t *us(double ns)
{
	return isfinite(ns) ? json_real(round(ns) / NS_PER_US) : json_null();
}

static json_t *whole(double value)
{
	return json_integer(profile__round(value));
}

static json_t *text(const char *value)
{
	char copy[LABEL_BYTES];

	if (!value || !*value)
		return json_null();
	snprintf(copy, sizeof(copy), "%s", value);
	utf8__make_valid(copy, strlen(copy));
	return json_string(copy);
}

struct timed_step {
	int64_t number;
	double time_ns;
	int32_t rank;
};

static int compare_times(const void *left, const void *right)
{
	const struct timed_step *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(b->rank, a->rank);
}

static int compare_numbers(const void *left, const void *right)
{
	const struct timed_step *a = left, *b = right;

	return COMPARE(a->number, b->number) ?: compare_times(left, right);
}

/* Sorts them by time. */
static json_t *describe_times(struct timed_step *steps, size_t count)
{
	if (!count)
		return json_pack("{sn sn sn}", "median_us", "min_us", "max_us");
	qsort(steps, count, sizeof(*steps), compare_times);
	return json_pack("{so so so}", "median_us",
			 us((steps[(count - 1) / 2].time_ns + steps[count / 2].time_ns) / 2),
			 "min_us", us(steps[0].time_ns), "max_us", us(steps[count - 1].time_ns));
}

static json_t *with(json_t *object, const char *key, json_t *value)
{
	if (!json_object_set_new(object, key, value))
		return object;
	json_decref(object);
	return NULL;
}

static json_t *describe_each_step(struct timed_step *steps, size_t count, bool of_windows)
{
	json_t *items = json_array();

	qsort(steps, count, sizeof(*steps), compare_numbers);
	for (size_t at = 0, end; at < count && json_array_size(items) < MOST_STEPS; at = end) {
		json_t *item;

		for (end = at; end < count && steps[end].number == steps[at].number;)
			end++;
		item = with(describe_times(steps + at, end - at), of_windows ? "end_ns" : "step",
			    json_integer(steps[at].number));
		items = value__append(items,
				      with(item, "slowest_rank", value__rank(steps[end - 1].rank)));
	}
	return items;
}

/* Of one rank, or of all for NULL. */
static json_t *describe_steps(const struct report *report, struct report_rank *only)
{
	void *const *ranks = only ? (void *[]){ only } : report->ranks.values.items;
	size_t rank_count = only ? 1 : report->ranks.values.count, count = 0;
	bool of_windows = report->source == SOURCE_ALWAYS_ON;
	struct timed_step *steps;
	double most = 0;
	json_t *result;

	for (size_t i = 0; i < rank_count; i++)
		count += ((const struct report_rank *)ranks[i])->steps.count;
	steps = calloc(count + 1, sizeof(*steps));
	if (!steps)
		return NULL;
	for (size_t i = 0, at = 0; i < rank_count; i++) {
		const struct report_rank *rank = ranks[i];

		most = MAX(most, of_windows ? rank->digest.steps : (double)rank->steps.count);
		vector__each(step, &rank->steps)
			steps[at++] =
				(struct timed_step){ step->number, step->time_ns, rank->rank };
	}
	result = with(describe_times(steps, count), "count", whole(most));
	if (!only)
		result = with(result, "items", describe_each_step(steps, count, of_windows));
	free(steps);
	return result;
}

struct device_times {
	double span, busy, compute, communication, overlap, copy, untraced;
};

static struct device_times device_times(const struct report_rank *rank)
{
	const struct digest *d = &rank->digest;

	/* These are estimates, and count streams that overlap twice. */
	if (d->timed_ns > 0)
		return (struct device_times){ d->timed_ns,
					      d->timed_ns * (1 - digest__idle_share(d)),
					      fmin(d->compute_ns, d->timed_ns),
					      fmin(d->communication_ns, d->timed_ns),
					      NAN,
					      fmin(d->copy_ns, d->timed_ns),
					      0 };
	if (!rank->has_device)
		return (struct device_times){ 0, 0, NAN, NAN, NAN, NAN, NAN };
	return (struct device_times){
		report_rank__span_ns(rank),  rank->busy_ns,    rank->compute_ns,
		rank->communication_ns,      rank->overlap_ns, rank->copy_ns,
		rank->idle_ns[IDLE_UNTRACED]
	};
}

static json_t *describe_device(const struct report_rank *rank)
{
	const struct device_times t = device_times(rank);

	return json_pack("{sI so so so so so so so so}", "kernels", (json_int_t)rank->kernels,
			 "span_us", us(t.span), "busy_us", us(t.busy), "compute_us", us(t.compute),
			 "communication_us", us(t.communication), "overlap_us", us(t.overlap),
			 "copy_us", us(t.copy), "idle_us", us(t.span - t.busy - t.untraced),
			 "untraced_us", us(t.untraced));
}

static json_t *describe_delays(const struct report_rank *rank)
{
	const int64_t *delays = rank->launch_delays.items;
	size_t count = rank->launch_delays.count, median = (count - 1) / 2;
	size_t p99 = count - 1 - count / 100;

	if (!count)
		return json_null();
	return json_pack("{sI so so so}", "count", (json_int_t)count, "median_us",
			 us((double)delays[median]), "p99_us", us((double)delays[p99]), "max_us",
			 us((double)delays[count - 1]));
}

static json_t *describe_host(const struct digest *digest)
{
	json_t *shares;

	if (digest->observed_ns <= 0)
		return json_null();
	shares = json_object();
	for (int activity = 0; activity < ACTIVITY_COUNT; activity++)
		shares = with(shares, activity__name(activity),
			      real(100 * digest__host_share(digest, activity)));
	return shares;
}

static json_t *describe_rank(const struct report *report, struct report_rank *rank)
{
	json_t *idle = json_array();

	for (int cause = 0; cause < IDLE_UNTRACED; cause++)
		if (rank->idle_ns[cause] >= 1)
			idle = value__append(idle,
					     json_pack("{ss so}", "cause", idle_cause__name(cause),
						       "us", us(rank->idle_ns[cause])));
	return json_pack("{so so so so so so so so}", "rank", value__rank(rank->rank), "node",
			 text(rank->node), "pid",
			 rank->rank < 0 && rank->pid ? whole(rank->pid) : json_null(), "steps",
			 describe_steps(report, rank), "gpu", describe_device(rank), "idle", idle,
			 "launch_delay", describe_delays(rank), "host_percent",
			 describe_host(&rank->digest));
}

/* A launcher has no rank, and no place beside those that do the work. */
static bool is_worker(const struct report *report, const struct report_rank *rank)
{
	return rank->rank >= 0 || rank->kernels || rank->has_device || rank->steps.count ||
	       (!report->world_size && (rank->digest.observed_ns > 0 || rank->host.values.count));
}

static json_t *describe_ranks(const struct report *report)
{
	json_t *ranks = json_array();

	table__each(struct report_rank, rank, &report->ranks)
		if (is_worker(report, rank))
			ranks = value__append(ranks, describe_rank(report, rank));
	return ranks;
}

static json_t *describe_stack(const struct idle_sum *idle)
{
	const struct host_key *key = table__key(idle);
	json_t *frames = json_array();
	char label[LABEL_BYTES];

	for (const struct call *call = idle->example; call; call = call->parent)
		json_array_insert_new(
			frames, 0, json_string(call_site__label(call->site, label, sizeof(label))));
	return json_pack("{so ss? ss? so}", "us", us(idle->sum.time_ns), "state",
			 host_state__name(key->state), "line",
			 key->line ? call_site__label(key->line, label, sizeof(label)) : NULL,
			 "frames", frames);
}

static json_t *describe_cause(const struct report *report, enum idle_cause cause, double time_ns,
			      double traced_ns)
{
	json_t *stacks = json_array();

	table__each(struct idle_sum, sum, &report->idle)
		if (((const struct host_key *)table__key(sum))->cause == cause &&
		    json_array_size(stacks) < STACKS_PER_CAUSE)
			stacks = value__append(stacks, describe_stack(sum));
	return json_pack("{ss ss so so so}", "cause", idle_cause__name(cause), "text",
			 idle_cause__text(cause), "us", us(time_ns), "percent",
			 real(wording__percent(time_ns, traced_ns)), "stacks", stacks);
}

static json_t *describe_idle(const struct report *report)
{
	double sums[IDLE_UNTRACED] = { 0 }, traced_ns = 0;
	json_t *causes = json_array();

	table__each(struct report_rank, rank, &report->ranks) {
		traced_ns += report_rank__traced_ns(rank);
		for (int cause = 0; cause < IDLE_UNTRACED; cause++)
			sums[cause] += rank->idle_ns[cause];
	}
	for (;;) {
		int most = 0;

		for (int cause = 1; cause < IDLE_UNTRACED; cause++)
			most = sums[cause] > sums[most] ? cause : most;
		if (sums[most] < 1)
			return causes;
		causes = value__append(causes, describe_cause(report, most, sums[most], traced_ns));
		sums[most] = 0;
	}
}

static json_t *describe_caller(const struct report_sum *sum)
{
	const struct call_site *const *key = table__key(sum), *line = key[0], *op = key[1];
	char label[LABEL_BYTES], both[2 * LABEL_BYTES];

	snprintf(both, sizeof(both), "%s%s%s", op ? op->name : "", op && line ? " in " : "",
		 line ? call_site__label(line, label, sizeof(label)) : "");
	return json_pack("{so so so so so so}", "us", us(sum->time_ns), "operator",
			 text(op ? op->name : NULL), "function", text(line ? line->name : NULL),
			 "file", text(line ? line->file : NULL), "line",
			 line ? whole(line->line) : json_null(), "text", text(both));
}

static json_t *describe_kernels(const struct report *report, size_t top)
{
	json_t *kernels = json_array();
	double total_ns = 0;

	table__each(struct report_kernel, kernel, &report->kernels)
		total_ns += kernel->sum.time_ns;
	for (size_t i = 0; i < MIN(top, report->kernels.values.count); i++) {
		const struct report_kernel *kernel = report->kernels.values.items[i];
		json_t *callers = json_array();

		for (size_t j = 0; j < MIN(CALLERS_PER_KERNEL, kernel->callers.values.count); j++)
			callers = value__append(callers,
						describe_caller(kernel->callers.values.items[j]));
		kernels = value__append(
			kernels,
			json_pack("{ss so so so so so}", "name", table__key(kernel), "count",
				  whole(kernel->sum.count), "total_us", us(kernel->sum.time_ns),
				  "mean_us", us(kernel->sum.time_ns / kernel->sum.count), "percent",
				  real(wording__percent(kernel->sum.time_ns, total_ns)),
				  "launched_from", callers));
	}
	return kernels;
}

/* Where the ranks' main threads spent their time. */
static json_t *describe_places(const struct report *report, size_t top)
{
	struct table sums = TABLE(struct report_sum);
	json_t *places = json_array();
	char label[LABEL_BYTES];
	double total_ns = 0, steps_ns = 0;

	table__each(struct report_rank, rank, &report->ranks) {
		vector__each(step, &rank->steps)
			steps_ns += step->time_ns;
		table__each(struct report_sum, own, &rank->host) {
			const struct host_key *key = table__key(own);
			const struct call_site *site = key->line ?: key->leaf;
			struct report_sum *sum = site && is_worker(report, rank)
							 ? table__get(&sums, &site, sizeof(void *))
							 : NULL;

			if (sum) {
				sum->time_ns += own->time_ns;
				total_ns += own->time_ns;
			}
		}
	}
	/* A profiler's ranges may cover only a sliver of the steps. */
	if (report->source == SOURCE_IMPORT)
		total_ns = MAX(total_ns, steps_ns);
	table__sort(&sums, report_sum__compare);
	for (size_t i = 0; i < MIN(top, sums.values.count); i++) {
		const struct report_sum *sum = sums.values.items[i];
		const struct call_site *const *site = table__key(sum);

		places = value__append(places,
				       json_pack("{ss so so}", "text",
						 call_site__label(*site, label, sizeof(label)),
						 "us", us(sum->time_ns), "percent",
						 real(wording__percent(sum->time_ns, total_ns))));
	}
	table__clear(&sums);
	return places;
}

static json_t *bandwidth(double bytes, double time_ns)
{
	return real(bytes > 0 ? bytes / time_ns : NAN);
}

static json_t *describe_collective(const struct report_collective *c)
{
	bool on_device = c->kernels.count > 0, matched = c->matched_bytes > 0;
	const struct report_sum *timed = on_device ? &c->kernels : &c->calls;
	double bytes = on_device ? c->kernel_bytes : c->call_bytes;
	double time_ns = matched ? c->transfer_ns : timed->time_ns;
	json_t *last = json_array();

	for (size_t i = 0; i < MIN(LATE_RANKS, c->last.values.count); i++) {
		const struct report_sum *sum = c->last.values.items[i];

		last = value__append(last, json_pack("{so so}", "rank",
						     value__rank(*(const int32_t *)table__key(sum)),
						     "count", whole(sum->count)));
	}
	return json_pack(
		"{ss so so so so so so so so so so}", "operation", c->operation, "communicator",
		text(c->communicator), "size", c->size ? whole(c->size) : json_null(), "calls",
		whole(MAX(c->calls.count, c->kernels.count)), "bytes",
		whole(MAX(c->call_bytes, c->kernel_bytes)), "time_us",
		us(timed->time_ns > 0 ? timed->time_ns : NAN), "algorithm_gb_s",
		bandwidth(matched ? c->matched_bytes : bytes, time_ns), "bus_gb_s",
		bandwidth(matched ? c->matched_bus_bytes : c->bus_bytes, time_ns), "matched",
		whole(c->matched), "wait_us", us(c->matched > 0 ? c->wait_ns : NAN), "last", last);
}

static json_t *describe_coverage(const struct report *report, size_t ranks)
{
	bool sampled = report->source == SOURCE_ALWAYS_ON;
	double traced_ns = 0, whole_ns = 0, percent;
	char sentence[256];

	table__each(struct report_rank, rank, &report->ranks) {
		traced_ns += sampled ? rank->digest.traced_ns : report_rank__traced_ns(rank);
		whole_ns += sampled ? rank->digest.observed_ns : report_rank__span_ns(rank);
	}
	percent = traced_ns > 0 ? MIN(wording__percent(traced_ns, whole_ns), 100) : NAN;
	if (isnan(percent))
		snprintf(sentence, sizeof(sentence), "no GPU work was timed");
	else if (sampled)
		snprintf(sentence, sizeof(sentence),
			 "the GPU was traced for %.2f%% of the time, so its figures are estimates",
			 percent);
	else
		snprintf(sentence, sizeof(sentence), "%.4g%% of the GPU's span was traced",
			 percent);
	return json_pack("{sI so ss}", "ranks", (json_int_t)ranks, "gpu_percent", real(percent),
			 "text", sentence);
}

json_t *report__json(const struct report *report, size_t top, json_t *verdict, json_t *findings,
		     json_t *losses)
{
	static const char *const sources[] = { "import", "capture", "always_on" };
	json_t *collectives = json_array(), *notes = json_array(), *ranks = describe_ranks(report);
	json_t *coverage = describe_coverage(report, json_array_size(ranks));

	table__each(struct report_collective, collective, &report->collectives)
		collectives = value__append(collectives, describe_collective(collective));
	if (report->steps_inferred)
		notes = value__append(notes,
				      json_string("no steps are marked, so a step runs from one "
						  "update of the optimizer to the next"));
	table__each(char, note, &report->notes)
		notes = value__append(notes, json_string(table__key(note)));
	return json_pack(
		"{si ss ss ss? sI sI sI so so so so so so so so so so so}", "version",
		REPORT_VERSION, "job", report->selection.job, "source", sources[report->source],
		"capture", report->selection.capture, "start_ns", (json_int_t)report->start_ns,
		"end_ns", (json_int_t)report->end_ns, "world_size", (json_int_t)report->world_size,
		"coverage", coverage, "verdict", verdict, "findings", findings, "steps",
		describe_steps(report, NULL), "ranks", ranks, "idle", describe_idle(report),
		"kernels", describe_kernels(report, top), "host", describe_places(report, top),
		"collectives", collectives, "losses", losses, "notes", notes);
}
