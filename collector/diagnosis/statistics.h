/* statistics.h - order statistics. Each function sorts the values, none of which may be NAN. */
#ifndef LOCKSTEP_DIAGNOSIS_STATISTICS_H
#define LOCKSTEP_DIAGNOSIS_STATISTICS_H

#include <stddef.h>

void statistics__sort(double *values, size_t count);
/* Interpolates; `quantile` is from 0 to 1. NAN without values. */
double statistics__quantile(double *values, size_t count, double quantile);
double statistics__median(double *values, size_t count);
/* The median of two or more sorted values, after one that equals `own` is taken out. */
double statistics__median_of_others(const double *sorted, size_t count, double own);

#endif
