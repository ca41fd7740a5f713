/*
 * alerts.h - the messages that wait for the webhook. They are in the store, so each is made in the
 * transaction that changes its finding, and outlives a restart. Functions return 0 or -errno.
 */
#ifndef LOCKSTEP_MONITOR_ALERTS_H
#define LOCKSTEP_MONITOR_ALERTS_H

#include <jansson.h>

#include "collector/store/store.h"

#define ALERT_VERSION 1

struct alert {
	int64_t number;
	uint64_t made_ns;
	char *body; /* JSON; the caller frees it */
};

/* `event` is "opened", "changed" or "closed", and `finding` is from ledger_entry__json(). */
int alerts__add(struct store *store, const char *event, const json_t *finding, uint64_t now_ns);
/* Leaves out->body NULL if none waits. */
int alerts__oldest(struct store *store, struct alert *out);
int alerts__remove(struct store *store, const struct alert *alert);

#endif
