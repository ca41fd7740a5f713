/* summary.h - a trace's "lockstep" member: what is in the trace, and what is not. */
#ifndef LOCKSTEP_TRACE_SUMMARY_H
#define LOCKSTEP_TRACE_SUMMARY_H

#include <jansson.h>

#include "collector/analysis/timeline.h"

#define TRACE_SUMMARY_VERSION 1

/* See docs/reference/traces.md. Returns a new reference, or NULL when out of memory. */
json_t *trace_summary__build(const struct timeline *timeline, const struct store_job *job,
			     const struct store_losses *losses);

#endif
