/*
 * gaps.c - gives every nanosecond in which a device idles one cause. Once the work that ends a gap
 * has been launched, it is queued. Until then, the cause is what the host did.
 */
#include "collector/diagnosis/activity.h"
#include "collector/report/track.h"

/* A shorter gap before work whose launch is unknown is the device's own. */
#define QUEUE_GAP_NS 30000
/* Samples explain a little more time than they stand for, to allow for chance. */
#define MOST_SAMPLE_STRETCH 1.5
#define THREADS 3

struct explanation {
	struct track *track;
	const struct track_thread
		*threads[THREADS];  /* the one that ends the gap, then the leaders */
	struct table sampled;       /* struct report_sum by call */
	double sampled_ns, open_ns; /* what those stand for; what no range or wait explains */
	bool has_ranges;
};

static void charge(struct track *track, const struct call *call, enum host_state state,
		   double time_ns)
{
	struct report *report = track->report;
	const struct host_key key = report__host_key(report, call, state);
	struct idle_sum *idle = call ? table__get(&report->idle, &key, sizeof(key)) : NULL;

	track->rank->idle_ns[key.cause] += time_ns;
	report->failed |= call && !idle;
	if (!idle)
		return;
	idle->sum.time_ns += time_ns;
	if (time_ns >= idle->example_ns) {
		const struct call *loader = causes__examine(&report->causes, call).loader;
		bool ends_there = loader && state == HOST_INSIDE &&
				  causes__examine(&report->causes, loader).line == key.line;

		idle->example = ends_there ? loader : call;
		idle->example_ns = time_ns;
	}
}

static const struct stretch *first_ending_after(const struct stretches *list, int64_t time_ns)
{
	size_t low = 0, high = list->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (list->items[middle].end_ns <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low < list->count ? &list->items[low] : NULL;
}

static const struct stretch *next(const struct stretches *list, const struct stretch *stretch)
{
	return stretch + 1 < list->items + list->count ? stretch + 1 : NULL;
}

static void note_loader(struct track *track, enum idle_cause cause, int64_t at_ns, int64_t time_ns)
{
	struct report_step *step =
		cause == IDLE_DATA_LOADER ? report_rank__step(track->rank, at_ns) : NULL;

	if (step)
		step->loader_ns += (double)time_ns;
}

static void take_samples(struct explanation *e, int64_t start_ns, int64_t end_ns)
{
	struct report *report = e->track->report;
	bool found = false;

	e->open_ns += (double)(end_ns - start_ns);
	for (size_t i = 0; i < THREADS && !found; i++) {
		const struct stretches *samples = e->threads[i] ? &e->threads[i]->samples : NULL;
		const struct stretch *at = samples ? first_ending_after(samples, start_ns) : NULL;

		for (; at && at->start_ns < end_ns; at = next(samples, at)) {
			const struct call_facts facts = causes__examine(&report->causes, at->call);
			int64_t time_ns = at->end_ns - at->start_ns;

			if (at->start_ns < start_ns)
				continue;
			found = true;
			e->sampled_ns += (double)time_ns;
			report__add(report, &e->sampled, &at->call, sizeof(void *),
				    (struct report_sum){ 1, (double)time_ns });
			note_loader(e->track, call_facts__cause(&facts, HOST_RUNNING), at->start_ns,
				    time_ns);
		}
	}
}

/* Each thread has two layers, its waits and its ranges. What one leaves open goes to the next. */
/* NOLINTNEXTLINE(misc-no-recursion): the layers bound it */
static void explain(struct explanation *e, size_t layer, int64_t start_ns, int64_t end_ns)
{
	const struct track_thread *thread;
	const struct stretches *list;

	if (start_ns >= end_ns)
		return;
	if (layer / 2 == THREADS) {
		take_samples(e, start_ns, end_ns);
		return;
	}
	thread = e->threads[layer / 2];
	list = !thread ? &(struct stretches){ 0 } : layer % 2 ? &thread->ranges : &thread->waits;
	/* A sampled thread that does not wait is running, whatever the others wait for. */
	for (const struct stretch *at = first_ending_after(list, start_ns);
	     at && at->start_ns < end_ns; at = next(list, at)) {
		const struct call_facts facts =
			causes__examine(&e->track->report->causes, at->call);
		int64_t from_ns = MAX(at->start_ns, start_ns), to_ns = MIN(at->end_ns, end_ns);
		enum idle_cause cause = call_facts__cause(&facts, at->state);

		if (to_ns <= from_ns)
			continue;
		explain(e, layer % 2 && thread->samples.count ? 2 * (size_t)THREADS : layer + 1,
			start_ns, from_ns);
		if (facts.traits & TRAIT_AUTOGRAD_IDLE) {
			explain(e, (layer / 2 + 1) * 2, from_ns, to_ns);
		} else {
			charge(e->track, at->call, at->state, (double)(to_ns - from_ns));
			note_loader(e->track, cause, from_ns, to_ns - from_ns);
		}
		start_ns = to_ns;
	}
	explain(e, layer % 2 && thread && thread->samples.count ? 2 * (size_t)THREADS : layer + 1,
		start_ns, end_ns);
}

static bool was_traced(const struct track *track, int64_t start_ns, int64_t end_ns)
{
	const struct stretch *pause = first_ending_after(&track->pauses, start_ns);
	const struct stretch *at = first_ending_after(&track->windows, start_ns);

	if (pause && pause->start_ns < end_ns)
		return false;
	/* Work may lie a little outside its window. Only a hole between two windows counts. */
	for (; at && at->end_ns < end_ns && next(&track->windows, at); at++)
		if (at[1].start_ns > at->end_ns)
			return false;
	return !at || at == track->windows.items || at->start_ns <= start_ns ||
	       at[-1].end_ns >= at->start_ns;
}

static void explain_gap(struct explanation *e, int64_t start_ns, const struct track_work *work)
{
	struct track *track = e->track;
	const struct track_launch *launch = track__launch(track, work);
	int64_t end_ns = work->start_ns, launched_ns = end_ns;

	if (!was_traced(track, start_ns, end_ns))
		return;
	if (launch)
		launched_ns = MAX(start_ns, MIN(launch->end_ns, end_ns));
	else if (end_ns - start_ns < QUEUE_GAP_NS)
		launched_ns = start_ns;
	e->threads[0] = launch ? launch->thread : NULL;
	for (size_t i = 1; i < THREADS; i++)
		e->threads[i] =
			track->leaders[i - 1] == e->threads[0] ? NULL : track->leaders[i - 1];
	explain(e, 0, start_ns, launched_ns);
	track->rank->idle_ns[IDLE_QUEUED] += (double)(end_ns - launched_ns);
}

static void share_out(struct explanation *e)
{
	struct track *track = e->track;
	double scale = e->sampled_ns > 0 ? MIN(e->open_ns / e->sampled_ns, MOST_SAMPLE_STRETCH) : 0;
	double rest_ns = MAX(e->open_ns - scale * e->sampled_ns, 0);

	table__each(struct report_sum, sum, &e->sampled) {
		const struct call *call = *(const void *const *)table__key(sum);

		charge(track, call, HOST_RUNNING, scale * sum->time_ns);
	}
	if (rest_ns >= 1 && e->has_ranges)
		charge(track,
		       call_tree__add(&track->report->tree, NULL, "[outside any operator]", NULL,
				      0),
		       HOST_INSIDE, rest_ns);
	else
		track->rank->idle_ns[IDLE_UNKNOWN] += rest_ns;
}

void track__explain_gaps(struct track *track)
{
	struct explanation e = { .track = track, .sampled = TABLE(struct report_sum) };
	struct report_rank *rank = track->rank;
	int64_t until_ns = track->work.count ? track->work.items[0].start_ns : 0;
	double untraced_ns;

	e.has_ranges = track->report->source == SOURCE_IMPORT && track->leaders[0] &&
		       track->leaders[0]->ranges.count;
	vector__each(work, &track->work) {
		if (work->start_ns > until_ns)
			explain_gap(&e, until_ns, work);
		until_ns = MAX(until_ns, work->end_ns);
	}
	share_out(&e);
	table__clear(&e.sampled);

	/* This also covers the time between two files of one rank. */
	untraced_ns = report_rank__span_ns(rank) - rank->busy_ns;
	for (int cause = 0; cause < IDLE_UNTRACED; cause++)
		untraced_ns -= rank->idle_ns[cause];
	rank->idle_ns[IDLE_UNTRACED] = untraced_ns >= 1 ? untraced_ns : 0;
}
