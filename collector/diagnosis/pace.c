#include "collector/diagnosis/pace.h"

#include <math.h>

#include "collector/diagnosis/statistics.h"
#include "common/macros.h"

#define RECENT_BEATS 4
#define MIN_EARLIER_BEATS 3
#define MIN_RECENT_STEPS 4
#define MIN_CALLS_IN_A_BEAT 50
#define MAX_EXCUSED_SHARE 0.05
#define SLOWED 1.07
#define SLOWED_IN_EVERY_BEAT 1.04
#define SLOWED_DEVIATIONS 3
#define MAX_PACERS 64

struct lengths {
	double ns[HISTORY_BEATS];
	uint64_t start_ns[HISTORY_BEATS];
	size_t count;
};

static void collect(const struct rank *rank, bool by_steps, struct lengths *out)
{
	out->count = 0;
	vector__each(beat, &rank->beats) {
		double length_ns = (double)(beat->end_ns - beat->start_ns);

		if (out->count == HISTORY_BEATS ||
		    beat->excused_ns > MAX_EXCUSED_SHARE * length_ns ||
		    (by_steps ? beat->steps <= 0 : beat->collectives < MIN_CALLS_IN_A_BEAT))
			continue;
		out->start_ns[out->count] = beat->start_ns;
		out->ns[out->count++] =
			by_steps ? beat->step_ns / beat->steps : length_ns / beat->collectives;
	}
}

static struct pace compare(const struct lengths *lengths, bool by_steps)
{
	struct pace pace = { .known = true, .by_steps = by_steps };
	size_t earlier = lengths->count - RECENT_BEATS, since = lengths->count;
	struct lengths copy = *lengths;
	double deviation, least;

	if (lengths->count < RECENT_BEATS + MIN_EARLIER_BEATS)
		return (struct pace){ 0 };
	pace.now_ns = statistics__median(copy.ns + earlier, RECENT_BEATS);
	pace.before_ns = statistics__median(copy.ns, earlier);
	/* From the quick side, which neither a checkpoint nor the slowdown itself widens. */
	deviation = (pace.before_ns - statistics__quantile(copy.ns, earlier, 0.25)) / 0.674;
	least = SLOWED_IN_EVERY_BEAT * pace.before_ns;
	while (since > 0 && lengths->ns[since - 1] >= least)
		since--;
	pace.slowed = pace.before_ns > 0 && since <= earlier &&
		      pace.now_ns >= fmax(SLOWED * pace.before_ns,
					  pace.before_ns + SLOWED_DEVIATIONS * deviation);
	if (!pace.slowed)
		return pace;
	pace.since_ns = lengths->start_ns[since];
	/* Some of the earlier beats may be slow already, and would hide part of the cost. */
	copy = *lengths;
	if (since)
		pace.before_ns = statistics__median(copy.ns, since);
	return pace;
}

/* Inferred steps grow when their period changes, but collectives then come as often as before. */
static bool calls_kept_up(const struct rank *rank, const struct pace *steps)
{
	double before = 0, before_ns = 0, now = 0, now_ns = 0;

	vector__each(beat, &rank->beats) {
		bool recent = beat->start_ns >= steps->since_ns;

		if (beat->steps <= 0)
			continue;
		*(recent ? &now : &before) += beat->collectives;
		*(recent ? &now_ns : &before_ns) += (double)(beat->end_ns - beat->start_ns);
	}
	return before > 0 && steps->now_ns > 1.8 * steps->before_ns &&
	       now * before_ns > 0.9 * before * now_ns;
}

static struct pace pace_of(const struct rank *rank)
{
	bool by_steps = rank->steps >= MIN_RECENT_STEPS;
	struct lengths lengths;
	struct pace pace;

	collect(rank, by_steps, &lengths);
	pace = compare(&lengths, by_steps);
	return by_steps && pace.slowed && calls_kept_up(rank, &pace) ? (struct pace){ 0 } : pace;
}

double pace__lost_share(const struct pace *pace)
{
	return pace->now_ns > pace->before_ns ? 1 - pace->before_ns / pace->now_ns : 0;
}

static int by_loss(const void *left, const void *right)
{
	const struct pace *a = left, *b = right;

	return COMPARE(a->slowed, b->slowed) ?: COMPARE(pace__lost_share(a), pace__lost_share(b));
}

struct pace pace__measure(const struct history *history)
{
	struct pace paces[MAX_PACERS];
	size_t count = 0;

	table__each(struct rank, rank, &history->ranks) {
		if (count == MAX_PACERS || !rank->beats.count || history__is_silent(history, rank))
			continue;
		paces[count] = pace_of(rank);
		count += paces[count].known;
	}
	if (!count)
		return (struct pace){ 0 };
	qsort(paces, count, sizeof(*paces), by_loss);
	return paces[(count - 1) / 2];
}
