/* pprof.h - a profile as gzipped pprof, with rank, node and thread labels. */
#ifndef LOCKSTEP_PPROF_H
#define LOCKSTEP_PPROF_H

#include "collector/analysis/profile.h"

int pprof__write(const struct profile *profile, FILE *out); /* 0 or -ENOMEM */

#endif
