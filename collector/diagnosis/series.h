/*
 * series.h - one figure for each rank and slot of a span, and the ranks whose figure stays above
 * that of their peers by more than chance explains.
 */
#ifndef LOCKSTEP_DIAGNOSIS_SERIES_H
#define LOCKSTEP_DIAGNOSIS_SERIES_H

#include "collector/diagnosis/span.h"

/* A rank's figure, or NAN; and its variance from sampling alone, which starts as 0. */
typedef double (*series_source)(const struct span *span, size_t rank, size_t slot, double *variance,
				void *context);

struct series {
	const struct span *span;
	double *excess; /* by rank and slot: over the median of the other ranks; NAN if unknown */
	double variance[HISTORY_SLOTS]; /* of an excess, from sampling alone */
};

struct outlier {
	size_t rank;
	size_t first_slot; /* it is clearest from here to the span's end */
	double excess, z;
	bool certain; /* by this figure alone; the others need a second sign */
};

struct outliers {
	struct outlier *items;
	size_t count, capacity;
};

/* These two return 0 or -ENOMEM. */
int series__init(struct series *series, const struct span *span, series_source source,
		 void *context);
/* Appends the ranks whose excess lasts and is `least` or more, the largest first. */
int series__outliers(const struct series *series, double least, struct outliers *out);
void series__clear(struct series *series); /* accepts all zeros */

/* A rank's mean excess from a slot on, or NAN. */
double series__excess(const struct series *series, size_t rank, size_t first_slot);
/*
 * Where ranks take turns at being highest, and by more than sampling explains: the usual excess of
 * a slot's highest. Otherwise 0.
 */
double series__rotation(const struct series *series);

#endif
