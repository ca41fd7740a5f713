/*
 * webhook.h - posts the alerts in order, from a thread of its own. An alert leaves the store when
 * the receiver has taken or refused it, or after an hour. The URL is a secret: only its scheme,
 * host and port are ever logged.
 */
#ifndef LOCKSTEP_MONITOR_WEBHOOK_H
#define LOCKSTEP_MONITOR_WEBHOOK_H

#include "collector/api/api.h"
#include "collector/monitor/counters.h"

struct webhook;

/* Returns 0, or logs the cause and returns -errno; -EINVAL for a bad URL. */
int webhook__start(const char *url, const struct api_services *services,
		   struct monitor_counters *counters, struct webhook **out);
void webhook__wake(struct webhook *webhook); /* there is a new alert */
/* Spends up to two seconds on what still waits, and frees it. Accepts NULL. */
void webhook__stop(struct webhook *webhook);

#endif
