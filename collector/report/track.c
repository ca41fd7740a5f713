#include "collector/report/track.h"

#define SORT(vector, compare)                                                                      \
	((vector)->count                                                                           \
		 ? qsort((vector)->items, (vector)->count, sizeof(*(vector)->items), compare)      \
		 : (void)0)

/* Of anything that begins with an int64_t. */
static int compare_times(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static int compare_steps(const void *left, const void *right)
{
	const struct report_step *a = left, *b = right;

	return COMPARE(a->start_ns, b->start_ns);
}

static int compare_launches(const void *left, const void *right)
{
	const struct track_launch *a = left, *b = right;

	return COMPARE(a->correlation, b->correlation) ?: COMPARE(a->pid, b->pid);
}

const struct track_launch *track__launch(const struct track *track, const struct track_work *work)
{
	const struct track_launch key = { .correlation = work->correlation, .pid = work->pid };

	if (!work->correlation || !track->launches.count)
		return NULL;
	return bsearch(&key, track->launches.items, track->launches.count, sizeof(key),
		       compare_launches);
}

/* The time that work of these kinds covers. */
static double covered_ns(const struct track *track, unsigned int kinds)
{
	int64_t until_ns = INT64_MIN, sum_ns = 0;

	vector__each(work, &track->work) {
		if (!(work->kind & kinds) || work->end_ns <= until_ns)
			continue;
		sum_ns += work->end_ns - MAX(work->start_ns, until_ns);
		until_ns = work->end_ns;
	}
	return (double)sum_ns;
}

static void measure_device(struct track *track)
{
	struct report_rank *rank = track->rank;
	double compute_ns = covered_ns(track, WORK_COMPUTE);
	double communication_ns = covered_ns(track, WORK_COMMUNICATION);

	rank->busy_ns += covered_ns(track, WORK_COMPUTE | WORK_COMMUNICATION | WORK_COPY);
	rank->compute_ns += compute_ns;
	rank->communication_ns += communication_ns;
	rank->overlap_ns += compute_ns + communication_ns -
			    covered_ns(track, WORK_COMPUTE | WORK_COMMUNICATION);
	rank->copy_ns += covered_ns(track, WORK_COPY);
	vector__each(work, &track->work) {
		const struct track_launch *launch = track__launch(track, work);

		rank->first_ns =
			rank->has_device ? MIN(rank->first_ns, work->start_ns) : work->start_ns;
		rank->last_ns = MAX(rank->last_ns, work->end_ns);
		rank->has_device = true;
		if (launch && work->kind != WORK_COPY &&
		    vector__push(&rank->launch_delays, MAX(work->start_ns - launch->end_ns, 0)))
			track->report->failed = true;
	}
	SORT(&rank->launch_delays, compare_times);
}

struct flattening {
	struct report *report;
	struct stretches *out;
};

static void add_range(void *context, int64_t start_ns, int64_t end_ns, const struct call *call)
{
	const struct flattening *flattening = context;

	if (vector__push(flattening->out, (struct stretch){ start_ns, end_ns, call, HOST_INSIDE }))
		flattening->report->failed = true;
}

static int compare_leaders(const struct track_thread *a, const struct track_thread *b,
			   bool by_steps)
{
	if (!b || a->helper != b->helper)
		return !b || b->helper ? 1 : -1;
	return (by_steps ? COMPARE(a->steps, b->steps) : 0)
		       ?: COMPARE(a->launches, b->launches)
				  ?: COMPARE(a->ranges.count + a->samples.count,
					     b->ranges.count + b->samples.count);
}

static void order_threads(struct track *track)
{
	table__each(struct track_thread, thread, &track->threads) {
		call_tree__sweep(&track->report->tree, &thread->spans, add_range,
				 &(struct flattening){ track->report, &thread->ranges });
		vector__free(&thread->spans);
		SORT(&thread->waits, compare_times);
		SORT(&thread->samples, compare_times);
		if (compare_leaders(thread, track->leaders[0], true) > 0)
			track->leaders[0] = thread;
	}
	table__each(struct track_thread, thread, &track->threads)
		if (thread != track->leaders[0] && thread->launches &&
		    compare_leaders(thread, track->leaders[1], false) > 0)
			track->leaders[1] = thread;
}

static void sum_host(struct track *track, const struct stretches *stretches)
{
	struct report *report = track->report;

	vector__each(stretch, stretches) {
		struct host_key key = report__host_key(report, stretch->call, stretch->state);

		/* A line is slow as a whole, whatever it calls and whether it runs or sleeps. */
		key.leaf = key.line ? NULL : key.leaf;
		key.cause = key.cause == IDLE_BLOCKED ? IDLE_HOST : key.cause;
		key.state = 0;
		report__add(
			report, &track->rank->host, &key, sizeof(key),
			(struct report_sum){ 1, (double)(stretch->end_ns - stretch->start_ns) });
	}
}

/* A profiler that has no schedule marks no steps, but it sees the optimizer's. */
static void infer_steps(struct track *track)
{
	const int64_t *ends = track->updates.items;

	SORT(&track->updates, compare_times);
	for (size_t i = 1; i < track->updates.count; i++) {
		const struct report_step step = { .number = (int64_t)i,
						  .start_ns = ends[i - 1],
						  .end_ns = ends[i],
						  .time_ns = (double)(ends[i] - ends[i - 1]) };

		track->report->steps_inferred = true;
		track->report->failed |= vector__push(&track->rank->steps, step) != 0;
	}
}

void track__analyse(struct track *track)
{
	const struct track_thread *leader;

	if (!track->rank->steps.count)
		infer_steps(track);
	SORT(&track->rank->steps, compare_steps);
	SORT(&track->launches, compare_launches);
	SORT(&track->work, compare_times);
	SORT(&track->windows, compare_times);
	SORT(&track->pauses, compare_times);
	order_threads(track);
	measure_device(track);
	track__explain_gaps(track);
	leader = track->leaders[0];
	if (leader && leader->samples.count) {
		sum_host(track, &leader->samples);
		sum_host(track, &leader->waits);
	} else if (leader) {
		sum_host(track, &leader->ranges);
	}
}

void track__clear(struct track *track)
{
	table__each(struct track_thread, thread, &track->threads) {
		vector__free(&thread->spans);
		vector__free(&thread->ranges);
		vector__free(&thread->waits);
		vector__free(&thread->samples);
	}
	table__clear(&track->threads);
	vector__free(&track->launches);
	vector__free(&track->work);
	vector__free(&track->windows);
	vector__free(&track->pauses);
	vector__free(&track->updates);
}
