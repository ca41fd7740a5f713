/* report.h - what the agent says about captures on the status topic. The caller owns the results.
 */
#ifndef LOCKSTEP_REPORT_H
#define LOCKSTEP_REPORT_H

#include "agent/captures/capture.h"

/* offset_ns is Unix time less monotonic time. All return NULL when out of memory. */
json_t *report__capture(const struct capture *capture, uint64_t offset_ns);
/* For a request that could not be read. The id may be "". */
json_t *report__invalid(const char *id, const char *reason);
/* For a stop, pause or resume that changed nothing. The id may be NULL. */
json_t *report__ignored(const char *id, const char *reason);

#endif
