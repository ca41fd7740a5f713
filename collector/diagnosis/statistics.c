#include "collector/diagnosis/statistics.h"

#include <math.h>
#include <stdlib.h>

#include "common/macros.h"

static int ascending(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

void statistics__sort(double *values, size_t count)
{
	if (count)
		qsort(values, count, sizeof(*values), ascending);
}

double statistics__quantile(double *values, size_t count, double quantile)
{
	double place = quantile * ((double)count - 1);
	size_t below;

	if (!count)
		return NAN;
	statistics__sort(values, count);
	below = (size_t)place;
	return values[below] +
	       (place - (double)below) * (values[MIN(below + 1, count - 1)] - values[below]);
}

double statistics__median(double *values, size_t count)
{
	return statistics__quantile(values, count, 0.5);
}

static double other_at(const double *sorted, size_t at, double own)
{
	return sorted[at] < own ? sorted[at] : sorted[at + 1];
}

double statistics__median_of_others(const double *sorted, size_t count, double own)
{
	return (other_at(sorted, (count - 2) / 2, own) + other_at(sorted, (count - 1) / 2, own)) /
	       2;
}
