/* clocks.h - how a trace's nodes were put on one clock, for its "lockstep" member. */
#ifndef LOCKSTEP_TRACE_CLOCKS_H
#define LOCKSTEP_TRACE_CLOCKS_H

#include <jansson.h>

#include "collector/analysis/timeline.h"

/* Sets `clocks` and `collectives`, and may add `warnings`. Not 0 when out of memory. */
int trace_clocks__describe(const struct timeline *timeline, json_t *summary);

#endif
