#include "agent/steps/period.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/macros.h"

#define MIN_CYCLES 3
/* A period that has held this many times is believed again soon after an interruption. */
#define PROVEN_CYCLES 64
/* A search reads the whole memory, so it runs once in this share of it. */
#define SEARCH_SHARE 8
#define FIRST_CAPACITY 64
#define MAX_LANES 16

const struct period_rules period_rules_for_collectives = { 8192, 20, 1024, 500 * NS_PER_MS };
const struct period_rules period_rules_for_launches = { 32768, 200, 16384, NS_PER_S };

struct period {
	const struct period_rules *rules;
	struct period_call *calls; /* a ring, once it has grown to the rules' memory */
	uint32_t capacity;
	uint64_t count, search_at;

	uint32_t length, proven_length;
	uint64_t held;        /* calls for which `length` has held */
	uint64_t proven_held; /* likewise, in a row, for `proven_length` */

	/* Steps are counted in one lane, or without sequence numbers in all calls. */
	bool in_lane;
	uint32_t lane;
	int64_t stride, offset; /* position / stride + offset is the number of the step */
	int64_t number;         /* of the step in progress */
	uint64_t start_ns;      /* of that step; 0 if it was not seen */
};

struct lane_share {
	const struct period_call *latest;
	uint32_t calls, symbols;
};

struct period *period__new(const struct period_rules *rules)
{
	struct period *period = calloc(1, sizeof(*period));

	if (period)
		period->rules = rules;
	return period;
}

void period__free(struct period *period)
{
	if (period)
		free(period->calls);
	free(period);
}

static uint32_t remembered(const struct period *period)
{
	return MIN(period->count, period->capacity);
}

/* 0 is the latest call. */
static const struct period_call *back(const struct period *period, uint32_t distance)
{
	return &period->calls[(period->count - 1 - distance) % period->capacity];
}

static bool remember(struct period *period, const struct period_call *call)
{
	if (period->count == period->capacity && period->capacity < period->rules->memory) {
		uint32_t capacity =
			MIN(MAX(2 * period->capacity, FIRST_CAPACITY), period->rules->memory);
		struct period_call *calls = reallocarray(period->calls, capacity, sizeof(*calls));

		if (!calls)
			return false;
		period->calls = calls;
		period->capacity = capacity;
	}
	period->calls[period->count++ % period->capacity] = *call;
	return true;
}

/* The period of the longest stretch that ends now and repeats, or 0. It is KMP's table, backwards.
 */
static uint32_t search(const struct period *period)
{
	const struct period_rules *rules = period->rules;
	uint32_t count = remembered(period), best = 0, stretch = 0;
	uint32_t *symbols = calloc(count, 2 * sizeof(*symbols)), *borders = symbols + count;

	if (!symbols)
		return 0;
	for (uint32_t i = 0; i < count; i++)
		symbols[i] = back(period, i)->symbol;
	for (uint32_t i = 1, border = 0; i < count; i++) {
		while (border && symbols[i] != symbols[border])
			border = borders[border - 1];
		border += symbols[i] == symbols[border];
		borders[i] = border;
		if (border >= rules->min_repeats && i + 1 >= MIN_CYCLES * (i + 1 - border)) {
			stretch = i + 1;
			best = stretch - border;
		}
	}
	free(symbols);
	if (!best || stretch < MIN(count / 2, rules->ample))
		return 0;
	/* The whole memory may be shorter than the span. */
	if (stretch < rules->memory &&
	    back(period, 0)->time_ns < back(period, stretch - 1)->time_ns + rules->min_span_ns)
		return 0;
	return best;
}

/* Only by what is the same on every rank. */
static bool is_better(const struct lane_share *a, const struct lane_share *b)
{
	return (COMPARE(a->latest->ranks, b->latest->ranks)
			?: COMPARE(a->calls, b->calls) ?: COMPARE(a->symbols, b->symbols)) > 0;
}

static void choose_lane(struct period *period)
{
	struct lane_share lanes[MAX_LANES] = { 0 }, *best = NULL;

	for (uint32_t i = 0; i < period->length; i++) {
		const struct period_call *call = back(period, i), *earlier;
		struct lane_share *share = lanes;

		earlier = back(period, i + period->length);
		if (earlier->lane != call->lane || earlier->sequence < 0 ||
		    call->sequence <= earlier->sequence)
			continue;
		while (share < lanes + MAX_LANES && share->latest &&
		       share->latest->lane != call->lane)
			share++;
		if (share == lanes + MAX_LANES)
			continue;
		share->latest = share->latest ?: call;
		share->calls = call->sequence - earlier->sequence;
		share->symbols += call->symbol;
	}
	for (struct lane_share *share = lanes; share < lanes + MAX_LANES && share->latest; share++)
		if (share->calls && (!best || is_better(share, best)))
			best = share;
	period->in_lane = best;
	if (best) {
		period->lane = best->latest->lane;
		period->stride = best->calls;
		period->offset = 0;
		period->number = best->latest->sequence / period->stride;
	} else {
		period->stride = period->length;
		period->offset = period->number - (int64_t)(period->count - 1) / period->stride;
	}
}

static void adopt(struct period *period, uint32_t length)
{
	if (length == period->length)
		return;
	period->length = length;
	period->held = period->start_ns = 0;
	if (length)
		choose_lane(period);
}

static bool repeats(const struct period *period, uint32_t length)
{
	return length < remembered(period) &&
	       back(period, 0)->symbol == back(period, length)->symbol;
}

static void follow(struct period *period)
{
	uint32_t proven = period->proven_length;

	period->proven_held = proven && repeats(period, proven) ? period->proven_held + 1 : 0;
	if (period->length && !repeats(period, period->length))
		adopt(period, 0);
	if (period->length && ++period->held >= (uint64_t)PROVEN_CYCLES * period->length)
		period->proven_length = period->length;
	if (!period->length && proven &&
	    period->proven_held >= MAX((MIN_CYCLES - 1) * proven, period->rules->min_repeats))
		adopt(period, proven);
	if (period->count >= period->search_at) {
		period->search_at = period->count + remembered(period) / SEARCH_SHARE;
		adopt(period, search(period) ?: period->length);
	}
}

bool period__add(struct period *period, const struct period_call *call, struct period_step *out)
{
	int64_t position, number;
	bool whole;

	if (!remember(period, call)) {
		period__note_gap(period);
		return false;
	}
	follow(period);
	if (!period->length || (period->in_lane && call->lane != period->lane))
		return false;
	position = period->in_lane ? call->sequence : (int64_t)period->count - 1;
	if (position < 0) {
		adopt(period, 0);
		return false;
	}
	number = position / period->stride + period->offset;
	if (number == period->number)
		return false;
	whole = period->start_ns && number == period->number + 1 &&
		call->time_ns >= period->start_ns;
	*out = (struct period_step){ period->number, period->start_ns, call->time_ns };
	period->number = number;
	period->start_ns = call->time_ns;
	return whole;
}

void period__note_gap(struct period *period)
{
	adopt(period, 0);
	period->count = period->search_at = period->proven_held = 0;
}

uint32_t period__length(const struct period *period)
{
	return period->length;
}
