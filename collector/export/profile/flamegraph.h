/* flamegraph.h - a profile as one SVG file, which zooms and searches when a browser opens it. */
#ifndef LOCKSTEP_FLAMEGRAPH_H
#define LOCKSTEP_FLAMEGRAPH_H

#include "collector/analysis/profile.h"

/* With a `base`, colours show how each frame's share differs from there. Returns 0 or -ENOMEM. */
int flamegraph__write(const struct profile *profile, const struct profile *base, FILE *out);

#endif
