/* chrome.h - a capture as a Chrome trace in Kineto's shape; docs/traces.md describes the file. */
#ifndef LOCKSTEP_CHROME_H
#define LOCKSTEP_CHROME_H

#include <jansson.h>

#include "collector/analysis/timeline.h"

/*
 * Reads the chunks again, so the store must be in the transaction that loaded the timeline.
 * `summary` is from trace_summary__build(). Returns 0 or -errno.
 */
int chrome__write(struct store *store, struct timeline *timeline, json_t *summary, FILE *out);

#endif
