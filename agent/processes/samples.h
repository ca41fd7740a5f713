/* samples.h - hands the sampler's records to the recorder. Main thread only. */
#ifndef LOCKSTEP_SAMPLES_H
#define LOCKSTEP_SAMPLES_H

#include "agent/pipeline.h"

struct samples;

/* `parts` must outlive it. NULL when out of memory. */
struct samples *samples__new(const struct pipeline_parts *parts, unsigned int hz);
void samples__free(struct samples *samples); /* accepts NULL */

#endif
