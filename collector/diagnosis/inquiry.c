#include "collector/diagnosis/inquiry.h"

#include <errno.h>
#include <math.h>

#include "collector/diagnosis/phrases.h"

#define COMMON_SHARE_OF_RANKS 0.2

struct finding *inquiry__open(struct inquiry *inquiry, enum finding_kind kind,
			      enum finding_cause cause)
{
	struct diagnosis *diagnosis = inquiry->diagnosis;
	struct finding finding = { .kind = kind,
				   .cause = cause,
				   .end_ns = inquiry->history->front_ns };

	if (vector__push(&diagnosis->findings, finding))
		return NULL;
	return &diagnosis->findings.items[diagnosis->findings.count - 1];
}

struct finding *inquiry__open_over(struct inquiry *inquiry, enum finding_kind kind,
				   enum finding_cause cause, size_t first_slot)
{
	struct finding *finding = inquiry__open(inquiry, kind, cause);
	const struct span *span = inquiry->span;

	if (finding) {
		finding->start_ns = span->slots[first_slot].start_ns;
		finding->end_ns = span->slots[span->slot_count - 1].end_ns;
	}
	return finding;
}

bool inquiry__has(const struct inquiry *inquiry, enum finding_kind kind)
{
	vector__each(finding, &inquiry->diagnosis->findings)
		if (finding->kind == kind)
			return true;
	return false;
}

bool inquiry__blames(const struct inquiry *inquiry, int32_t rank)
{
	vector__each(finding, &inquiry->diagnosis->findings)
		vector__each(named, &finding->ranks)
			if (finding->kind == FINDING_STRAGGLER && *named == rank)
				return true;
	return false;
}

void inquiry__add_pace(const struct inquiry *inquiry, struct finding *finding)
{
	const struct pace *pace = &inquiry->pace;

	if (pace__lost_share(pace) >= 0.03)
		finding__add_evidence(finding, "%s %s, up from %s.",
				      pace->by_steps ? "A step takes" : "Collectives come every",
				      phrase__duration(pace->now_ns).text,
				      phrase__duration(pace->before_ns).text);
}

static bool is_about_as_high(const struct series *series, const struct outlier *outlier,
			     size_t rank)
{
	return series__excess(series, rank, outlier->first_slot) >= outlier->excess / 2;
}

static bool is_collective_among_some(const struct span *span, const struct position *position)
{
	return position->communicator->size < MAX(span->rank_count, span->history->world_size) &&
	       position->communicator->name[0] &&
	       !collective__is_pairwise(position->calls.items[position->calls.count - 1].operation);
}

/* Ranks that reduce or gather together, short of the whole job, hold the same layers. */
static bool are_replicas(const struct span *span, const struct rank *a, const struct rank *b)
{
	vector__each(mine, &a->positions)
		if (is_collective_among_some(span, mine))
			vector__each(theirs, &b->positions)
				if (mine->communicator == theirs->communicator)
					return true;
	return false;
}

bool inquiry__is_built_in(const struct inquiry *inquiry, const struct series *series,
			  const struct outlier *outlier, enum sign sign)
{
	const struct span *span = inquiry->span;
	const struct rank *own = span->ranks[outlier->rank];
	size_t high = 0, high_replicas = 0, low_replicas = 0;
	bool elsewhere = false;

	for (size_t rank = 0; rank < span->rank_count; rank++) {
		bool is_high = is_about_as_high(series, outlier, rank);

		high += is_high;
		elsewhere |= is_high && span->ranks[rank]->node != own->node;
		if (inquiry->history->pairwise && rank != outlier->rank &&
		    are_replicas(span, own, span->ranks[rank]))
			*(is_high ? &high_replicas : &low_replicas) += 1;
	}
	if (sign != SIGN_RARE_CODE && elsewhere && high > 2 &&
	    (double)high >= COMMON_SHARE_OF_RANKS * (double)span->rank_count)
		return true;
	/* The stages of a pipeline differ by design, unless one machine has newly become slow. */
	return inquiry->history->pairwise && 4 * low_replicas <= high_replicas &&
	       (elsewhere || (sign != SIGN_VAGUE && high_replicas) ||
		pace__lost_share(&inquiry->pace) < 0.04);
}

int inquiry__add_imbalance(struct inquiry *inquiry, const struct series *series,
			   const struct outlier *outlier, double lost_share, struct finding **out)
{
	const struct span *span = inquiry->span;
	VECTOR(int32_t) ranks = { 0 };
	struct finding *finding;
	int err = 0;

	*out = NULL;
	if (inquiry__has(inquiry, FINDING_IMBALANCE))
		return 0;
	for (size_t rank = 0; rank < span->rank_count && !err; rank++)
		if (is_about_as_high(series, outlier, rank))
			err = vector__push(&ranks, span->ranks[rank]->number);
	finding = err ? NULL
		      : inquiry__open_over(inquiry, FINDING_IMBALANCE, CAUSE_UNEVEN_WORK,
					   outlier->first_slot);
	if (finding) {
		finding->cost_percent = 100 * lost_share;
		finding__summarize(finding,
				   "The work is uneven: the others wait for %s. Nothing points to "
				   "a bad machine.",
				   phrase__ranks(ranks.items, ranks.count).text);
		if (inquiry->history->pairwise)
			finding__add_evidence(finding, "The job's ranks send and receive, as the "
						       "stages of a pipeline do.");
		inquiry__add_pace(inquiry, finding);
	}
	vector__free(&ranks);
	*out = finding;
	return finding ? 0 : -ENOMEM;
}
