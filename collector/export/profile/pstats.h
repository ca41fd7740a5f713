/* pstats.h - a profile as a file for Python's pstats. Its call counts are counts of samples. */
#ifndef LOCKSTEP_PSTATS_H
#define LOCKSTEP_PSTATS_H

#include "collector/analysis/profile.h"

int pstats__write(const struct profile *profile, FILE *out); /* 0 or -ENOMEM */

#endif
