#include "collector/diagnosis/series.h"

#include <errno.h>
#include <math.h>

#include "collector/diagnosis/statistics.h"
#include "common/macros.h"

/* Chance lifts the highest of n ranks by about sqrt(2 ln n) deviations. This many more are needed.
 */
#define CERTAIN_MARGIN 3.3
#define SUSPECT_Z 2.0
/* How much a rank's work is taken to vary from step to step, however calm it has looked. */
#define STEP_DEVIATION 0.05
#define UNMEASURED_STEP_DEVIATION 0.12
#define MIN_RANKS_FOR_SPREAD 32
/* One event, such as an evaluation on rank 0, can touch this many slots. */
#define SLOTS_OF_ONE_EVENT 2
#define MIN_ROTATION_SLOTS 5

/* What chance does to the slots from one on. */
struct noise {
	double slot_variance; /* of one slot's excess */
	double spread;        /* the deviation among the ranks' means */
	double certain_z;
};

static double *row(const struct series *series, size_t rank)
{
	return &series->excess[rank * HISTORY_SLOTS];
}

static void fill_slot(struct series *series, size_t slot, series_source source, void *context)
{
	const struct span *span = series->span;
	double variances = 0;
	size_t count = 0;

	for (size_t rank = 0; rank < span->rank_count; rank++) {
		double variance = 0, value = NAN;

		if (span__cell(span, rank, slot)->usable)
			value = source(span, rank, slot, &variance, context);
		row(series, rank)[slot] = isfinite(value) && isfinite(variance) ? value : NAN;
		if (isnan(row(series, rank)[slot]))
			continue;
		span->scratch[count++] = value;
		variances += variance;
	}
	statistics__sort(span->scratch, count);
	for (size_t rank = 0; rank < span->rank_count; rank++) {
		double *value = &row(series, rank)[slot];

		if (count < 2)
			*value = NAN;
		else if (!isnan(*value))
			*value -= statistics__median_of_others(span->scratch, count, *value);
	}
	/* The others' median is uncertain too. */
	if (count >= 2)
		series->variance[slot] =
			variances / (double)count * (1 + fmin(M_PI_2 / (double)(count - 1), 1));
}

int series__init(struct series *series, const struct span *span, series_source source,
		 void *context)
{
	*series = (struct series){ .span = span };
	series->excess = calloc(span->rank_count * HISTORY_SLOTS + 1, sizeof(*series->excess));
	if (!series->excess)
		return -ENOMEM;
	for (size_t slot = 0; slot < span->slot_count; slot++)
		fill_slot(series, slot, source, context);
	return 0;
}

void series__clear(struct series *series)
{
	free(series->excess);
	series->excess = NULL;
}

double series__excess(const struct series *series, size_t rank, size_t first_slot)
{
	double sum = 0, weights = 0;

	for (size_t slot = first_slot; slot < series->span->slot_count; slot++) {
		double weight = series->span->slots[slot].steady_ns;

		if (!isnan(row(series, rank)[slot])) {
			sum += weight * row(series, rank)[slot];
			weights += weight;
		}
	}
	return weights > 0 ? sum / weights : NAN;
}

/* Copies a rank's known excesses, and returns their count. */
static size_t known(const struct series *series, size_t rank, size_t first_slot,
		    double values[static HISTORY_SLOTS])
{
	size_t count = 0;

	for (size_t slot = first_slot; slot < series->span->slot_count; slot++)
		if (!isnan(row(series, rank)[slot]))
			values[count++] = row(series, rank)[slot];
	return count;
}

static double mean_of(const double *values, size_t count)
{
	double sum = 0;

	for (size_t i = 0; i < count; i++)
		sum += values[i];
	return sum / (double)count;
}

/* How a typical rank varies from slot to slot: the median of the variances, less its bias. */
static double measured_variance(const struct series *series, size_t first_slot, double *freedom)
{
	const struct span *span = series->span;
	size_t ranks = 0;

	for (size_t rank = 0; rank < span->rank_count; rank++) {
		double values[HISTORY_SLOTS], squares = 0, mean, degrees;
		size_t count = known(series, rank, first_slot, values);

		if (count < 3)
			continue;
		mean = mean_of(values, count);
		degrees = (double)count - 1;
		for (size_t i = 0; i < count; i++)
			squares += (values[i] - mean) * (values[i] - mean);
		span->scratch[ranks++] = squares / degrees / pow(1 - 2 / (9 * degrees), 3);
	}
	*freedom = ((double)(span->slot_count - first_slot) - 1) * fmax(0.4 * (double)ranks, 1);
	return ranks ? statistics__median(span->scratch, ranks) : NAN;
}

/* From the lower half alone, so that a heavy stage of a pipeline does not widen it. */
static double spread_of_ranks(const struct series *series, size_t first_slot)
{
	const struct span *span = series->span;
	size_t count = 0;

	for (size_t rank = 0; rank < span->rank_count; rank++) {
		span->scratch[count] = series__excess(series, rank, first_slot);
		count += !isnan(span->scratch[count]);
	}
	if (count < MIN_RANKS_FOR_SPREAD)
		return 0;
	statistics__sort(span->scratch, count);
	return (span->scratch[count * 3 / 8] - span->scratch[count / 8]) / 0.832;
}

static double sampling_variance(const struct series *series, size_t first_slot)
{
	const struct span *span = series->span;
	double sum = 0, weights = 0;

	for (size_t slot = first_slot; slot < span->slot_count; slot++) {
		double weight = span->slots[slot].steady_ns;

		sum += weight * weight * series->variance[slot];
		weights += weight;
	}
	return sum / (weights * weights) * (double)(span->slot_count - first_slot);
}

static struct noise noise_of(const struct series *series, size_t first_slot)
{
	const struct span *span = series->span;
	double z = sqrt(2 * log((double)span->rank_count)) + CERTAIN_MARGIN;
	double slots = (double)(span->slot_count - first_slot), steps = 0, freedom = 1, modelled;
	double measured =
		span->min_slots > 1 ? measured_variance(series, first_slot, &freedom) : NAN;
	double deviation = isnan(measured) ? UNMEASURED_STEP_DEVIATION : STEP_DEVIATION;
	struct noise noise = { .spread = spread_of_ranks(series, first_slot), .certain_z = z };

	for (size_t slot = first_slot; slot < span->slot_count; slot++)
		steps += span->slots[slot].steps;
	modelled = sampling_variance(series, first_slot) +
		   deviation * deviation * slots / fmax(steps, slots);
	noise.slot_variance = fmax(modelled, measured);
	/* Student's correction, to first order, for a variance that rests on few values. */
	if (!isnan(measured))
		noise.certain_z =
			z *
			fmax((1 + z * z / (4 * freedom)) * sqrt(measured / noise.slot_variance), 1);
	return noise;
}

static double z_of(const struct noise *noise, double excess, size_t slots)
{
	return excess / fmax(sqrt(noise->slot_variance / (double)slots), noise->spread);
}

/* Whether it stands out even if its highest slots were a single event. `values` get sorted. */
static bool is_more_than_an_event(const struct noise *noise, double *values, size_t count,
				  double least)
{
	size_t rest = count - SLOTS_OF_ONE_EVENT;
	double usual;

	statistics__sort(values, count);
	usual = mean_of(values, rest);
	if (values[count - 1] - usual < 4 * sqrt(noise->slot_variance))
		return true;
	return usual >= least && z_of(noise, usual, rest) >= noise->certain_z - 1;
}

static bool judge(const struct series *series, const struct noise *noise, double least,
		  struct outlier *outlier)
{
	double values[HISTORY_SLOTS], high;
	size_t count = known(series, outlier->rank, outlier->first_slot, values), high_slots = 0;
	size_t min_slots = series->span->min_slots;

	outlier->excess = series__excess(series, outlier->rank, outlier->first_slot);
	if (!count || count < min_slots || outlier->excess < least)
		return false;
	high = fmax(least / 2, outlier->excess / 5);
	for (size_t i = 0; i < count; i++)
		high_slots += values[i] >= high;
	if (high_slots < min_slots ||
	    (min_slots > 1 && fmax(values[count - 1], values[count - 2]) < high))
		return false;
	outlier->z = z_of(noise, outlier->excess, count);
	outlier->certain = outlier->z >= noise->certain_z &&
			   (min_slots == 1 || is_more_than_an_event(noise, values, count, least));
	return outlier->z >= SUSPECT_Z;
}

static int largest_first(const void *left, const void *right)
{
	const struct outlier *a = left, *b = right;

	return COMPARE(b->excess, a->excess) ?: COMPARE(a->rank, b->rank);
}

int series__outliers(const struct series *series, double least, struct outliers *out)
{
	const struct span *span = series->span;
	struct noise noises[HISTORY_SLOTS];
	size_t starts = 0;

	for (; span->rank_count > 1 && starts < HISTORY_SLOTS && span__suffices(span, starts);
	     starts++)
		noises[starts] = noise_of(series, starts);
	for (size_t rank = 0; rank < span->rank_count; rank++) {
		struct outlier best = { 0 };

		for (size_t first = 0; first < starts; first++) {
			struct outlier outlier = { .rank = rank, .first_slot = first };

			if (judge(series, &noises[first], least, &outlier) &&
			    (COMPARE(outlier.certain, best.certain) ?: COMPARE(outlier.z, best.z)) >
				    0)
				best = outlier;
		}
		if (best.z > 0 && vector__push(out, best))
			return -ENOMEM;
	}
	if (out->count)
		qsort(out->items, out->count, sizeof(*out->items), largest_first);
	return 0;
}

double series__rotation(const struct series *series)
{
	const struct span *span = series->span;
	double highest[HISTORY_SLOTS], freedom, sampling;
	size_t previous = SIZE_MAX, turns = 0;

	if (span->slot_count < MIN_ROTATION_SLOTS || span->rank_count < 2)
		return 0;
	sampling = sampling_variance(series, 0);
	if (!(measured_variance(series, 0, &freedom) > 4 * sampling))
		return 0;
	for (size_t slot = 0; slot < span->slot_count; slot++) {
		size_t top = 0;

		highest[slot] = 0;
		for (size_t rank = 0; rank < span->rank_count; rank++) {
			if (row(series, rank)[slot] > highest[slot]) {
				highest[slot] = row(series, rank)[slot];
				top = rank;
			}
		}
		turns += top != previous;
		previous = top;
	}
	return turns >= 3 ? statistics__median(highest, span->slot_count) : 0;
}
