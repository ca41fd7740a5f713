/* devices.h - a job's device gauges and Xid errors, added up for each process and device. */
#ifndef LOCKSTEP_ANALYSIS_DEVICES_H
#define LOCKSTEP_ANALYSIS_DEVICES_H

#include <jansson.h>

#include "collector/analysis/profile.h"

/*
 * Makes the array that docs/reference/gpu.md describes, by node, device and rank. The filter's
 * action is not used. Returns 0 or -errno; the caller releases *out, set only on success.
 */
int devices__load(struct store *store, const struct profile_filter *filter, json_t **out);

#endif
