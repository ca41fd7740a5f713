/*
 * arrivals.c - finds GPUs that reach their collectives last though neither their kernels nor their
 * hosts are slow, and so have more to do. The last to arrive has the shortest NCCL kernel.
 */
#include <errno.h>
#include <math.h>

#include "collector/diagnosis/inquiry.h"
#include "collector/diagnosis/phrases.h"

#define MIN_LATENESS 0.05
/* It blames no one, so it may be less sure than a straggler's check. */
#define MIN_Z 4.5
#define TRANSFER_DEVIATION 0.35 /* of one kernel's duration, as a share of the mean */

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

/*
 * Every call is counted, and few are timed. So it takes their mean, not their scaled sum; and for a
 * communicator that the slot's GPU windows missed, that of an earlier slot.
 */
static double minus_transfer_share(const struct span *span, size_t rank, size_t slot,
				   double *variance, UNUSED void *context)
{
	const struct cell *cell = span__cell(span, rank, slot);
	double share = 0;

	for (uint32_t i = 0; cell->digest.timed_ns > 0 && i < cell->window_count; i++) {
		vector__each(transfers, &cell->windows[i].transfers) {
			struct transfer_sum sum = { .communicator = transfers->communicator };
			size_t slots = span->slot_count, back = 0;
			double part;

			for (; sum.timed <= 0 && back < slots; back++)
				add_timings(span__cell(span, rank, (slot + slots - back) % slots),
					    &sum);
			if (sum.timed <= 0)
				continue;
			part = fmin((double)transfers->calls * sum.timed_ns / sum.timed /
					    cell__steady_ns(cell),
				    1);
			share += part;
			*variance += pow(TRANSFER_DEVIATION * part, 2) * (double)back / sum.timed;
		}
	}
	return share > 0 ? -fmin(share, 1) : NAN;
}

int arrivals__init(struct series *series, const struct span *span)
{
	return series__init(series, span, minus_transfer_share, NULL);
}

int inquiry__check_arrivals(struct inquiry *inquiry)
{
	struct outliers outliers = { 0 };
	struct finding *finding;
	int err;

	if (inquiry__has(inquiry, FINDING_STRAGGLER))
		return 0;
	err = series__outliers(inquiry->arrivals, MIN_LATENESS, &outliers);
	vector__each(outlier, &outliers) {
		if (err || outlier->z < MIN_Z)
			continue;
		err = inquiry__add_imbalance(inquiry, inquiry->arrivals, outlier, outlier->excess,
					     &finding);
		if (finding)
			finding__add_evidence(
				finding,
				"%s's GPU spends %.0f%% less of the time in collectives than its "
				"peers' do, and its kernels are not clearly slower.",
				phrase__rank(inquiry->span->ranks[outlier->rank]->number).text,
				100 * outlier->excess);
	}
	vector__free(&outliers);
	return err;
}
