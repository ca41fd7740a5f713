/*
 * devices.h - gives the recorder each device's gauges and Xid errors, once for every process in
 * scope that uses the device. Main thread only.
 */
#ifndef LOCKSTEP_NVML_DEVICES_H
#define LOCKSTEP_NVML_DEVICES_H

#include "agent/pipeline.h"

struct devices;

/* Returns 0 or -errno. *out is NULL, and nothing runs, without NVML or with an interval of 0. */
int devices__new(const struct pipeline_parts *parts, uint64_t interval_ns, struct devices **out);
void devices__free(struct devices *devices); /* accepts NULL; after the processes are removed */

#endif
