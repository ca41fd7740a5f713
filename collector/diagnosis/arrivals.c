/*
 * arrivals.c - finds the GPUs that reach their collectives last, where neither their kernels nor
 * their hosts say why. The last to arrive has the shortest NCCL kernel, which needs no common
 * clock.
 */
#include <errno.h>
#include <math.h>

#include "collector/diagnosis/inquiry.h"
#include "collector/diagnosis/phrases.h"

#define MIN_LATENESS 0.05
#define MAX_EXAMINED 128
/* Short windows often miss a communicator. A slot must have timed those with this much of the
 * calls. */
#define MIN_TIMED_SHARE 0.3

static void add_timings(const struct cell *cell, struct transfer_sum *sum)
{
	for (uint32_t i = 0; cell->usable && i < cell->window_count; i++) {
		vector__each(transfers, &cell->windows[i].transfers) {
			if (transfers->communicator == sum->communicator) {
				sum->timed += transfers->timed;
				sum->timed_ns += transfers->timed_ns;
			}
		}
	}
}

/* Every call is counted, and few are timed. So it takes their mean, not their scaled sum. */
static double minus_transfer_share(const struct span *span, size_t rank, size_t slot,
				   UNUSED double *variance, UNUSED void *context)
{
	const struct cell *cell = span__cell(span, rank, slot);
	double ns = 0, timed_calls = 0;

	for (uint32_t i = 0; cell->digest.timed_ns > 0 && i < cell->window_count; i++) {
		vector__each(transfers, &cell->windows[i].transfers) {
			struct transfer_sum sum = { .communicator = transfers->communicator };

			add_timings(cell, &sum);
			timed_calls += sum.timed > 0 ? transfers->calls : 0;
			for (size_t back = 1; sum.timed <= 0 && back < span->slot_count; back++)
				add_timings(span__cell(span, rank,
						       (slot + span->slot_count - back) %
							       span->slot_count),
					    &sum);
			ns += sum.timed > 0 ? (double)transfers->calls * sum.timed_ns / sum.timed
					    : 0;
		}
	}
	if (timed_calls <= MIN_TIMED_SHARE * cell->digest.collectives)
		return NAN;
	return -fmin(ns / cell__steady_ns(cell), 1);
}

int arrivals__init(struct series *series, const struct span *span)
{
	return series__init(series, span, minus_transfer_share, NULL);
}

static void add_evidence(const struct inquiry *inquiry, const struct outlier *outlier,
			 struct finding *finding)
{
	finding__add_evidence(finding,
			      "%s's GPU spends %.0f%% less of the time in collectives than its "
			      "peers' do, though its kernels are no slower.",
			      phrase__rank(inquiry->span->ranks[outlier->rank]->number).text,
			      100 * outlier->excess);
}

static int name_late_ranks(struct inquiry *inquiry, const struct outliers *late)
{
	const struct outlier *worst = late->items;
	struct finding *finding;

	if (!late->count)
		return 0;
	finding = inquiry__open_over(inquiry, FINDING_STRAGGLER, CAUSE_UNKNOWN, worst->first_slot);
	if (!finding)
		return -ENOMEM;
	vector__each(outlier, late)
		finding__add_rank(finding, inquiry->span->ranks[outlier->rank]->number,
				  inquiry->span->ranks[outlier->rank]->node);
	finding->cost_percent = 100 * worst->excess;
	finding__summarize(finding, "%s %s the job up by reaching collectives last.",
			   phrase__culprits(finding).text, finding__verb(finding, "holds", "hold"));
	add_evidence(inquiry, worst, finding);
	inquiry__add_pace(inquiry, finding);
	return 0;
}

int inquiry__check_arrivals(struct inquiry *inquiry)
{
	struct outliers outliers = { 0 };
	size_t kept = 0;
	int err;

	if (inquiry__has(inquiry, FINDING_STRAGGLER) || inquiry__has(inquiry, FINDING_IMBALANCE))
		return 0;
	err = series__outliers(inquiry->arrivals, MIN_LATENESS, &outliers);
	for (size_t i = 0; i < MIN(outliers.count, MAX_EXAMINED) && !err; i++) {
		struct outlier outlier = outliers.items[i];
		struct finding *finding;

		if (!outlier.certain)
			continue;
		/* Its kernels are no slower, so it runs more of them. */
		if (!inquiry__is_built_in(inquiry, inquiry->arrivals, &outlier, SIGN_CODE)) {
			outliers.items[kept++] = outlier;
			continue;
		}
		err = inquiry__add_imbalance(inquiry, inquiry->arrivals, &outlier, outlier.excess,
					     &finding);
		if (finding)
			add_evidence(inquiry, &outlier, finding);
	}
	outliers.count = inquiry__has(inquiry, FINDING_IMBALANCE) ? 0 : kept;
	err = err ?: name_late_ranks(inquiry, &outliers);
	vector__free(&outliers);
	return err;
}
