/* statuses.h - puts the status topic's messages into the store. A replay changes nothing. */
#ifndef LOCKSTEP_STATUSES_H
#define LOCKSTEP_STATUSES_H

#include "collector/store/store.h"

/*
 * Called in a transaction, with untrusted text and the Unix time. Returns 0, -EBADMSG with a static
 * *reason, or another -errno.
 */
int statuses__take(struct store *store, const void *text, size_t bytes, uint64_t now_ns,
		   const char **reason);

#endif
