/* meter.h - the agent's health and Prometheus metrics. Main thread only. */
#ifndef LOCKSTEP_METER_H
#define LOCKSTEP_METER_H

#include "agent/options.h"
#include "agent/pipeline.h"
#include "agent/shipping/shipper.h"

struct meter;

/*
 * The agent is ready from the loop's first turn. Leaves *out alone without --metrics-listen.
 * Returns 0 or -errno.
 */
int meter__new(const struct pipeline_parts *parts, const struct agent_options *options,
	       struct shipper *shipper, struct meter **out);
void meter__free(struct meter *meter); /* accepts NULL */

#endif
