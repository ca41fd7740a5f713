/* status.h - the words of the status topic's JSON, which docs/reference/requests.md describes. */
#ifndef LOCKSTEP_STATUS_H
#define LOCKSTEP_STATUS_H

#include <stdbool.h>

#include "common/clock.h"

#define STATUS_VERSION 1
#define STATUS_HEARTBEAT_NS (10 * NS_PER_S)
/* A status stays small whatever was targeted. Ranks are listed first. */
#define STATUS_MAX_PROCESSES 256

/* A capture's state on one node, in the order in which it passes through them. */
enum capture_state {
	CAPTURE_ACCEPTED,
	CAPTURE_WARMING_UP,
	CAPTURE_RECORDING,
	CAPTURE_DONE,
	CAPTURE_REFUSED,
	CAPTURE_FAILED,
	CAPTURE_STATE_COUNT,
};

/* The `code` of a status that is refused or failed. */
#define STATUS_INVALID "invalid"
#define STATUS_EXPIRED "expired"
#define STATUS_NO_MATCH "no_match"
#define STATUS_NO_STEPS "no_steps"
#define STATUS_NO_KERNELS "no_kernels" /* CUPTI saw launches and timed none */
#define STATUS_BUSY "busy"
#define STATUS_NOT_CHOSEN "not_chosen" /* left out of a sample of nodes */
#define STATUS_NOT_ASSIGNED "not_assigned"
#define STATUS_NOT_STARTED "not_started" /* it ended before it recorded anything */
#define STATUS_AGENT "agent"             /* the agent restarted or ran out of memory */

const char *capture_state__name(enum capture_state state);
/* Returns the state, or -EINVAL. Accepts NULL. */
int capture_state__parse(const char *name);
bool capture_state__is_final(enum capture_state state);

#endif
