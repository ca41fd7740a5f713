/* retention.h - deletes the oldest windows and captures. Call it outside a transaction. */
#ifndef LOCKSTEP_RETENTION_H
#define LOCKSTEP_RETENTION_H

#include "collector/store/store.h"

/* 0 sets no limit. */
struct retention {
	uint64_t age_ns;
	uint64_t bytes; /* of messages and summaries */
};

/* Does a short piece of work. Returns 1 if there may be more, 0 if not, or -errno. */
int retention__enforce(const struct retention *limits, struct store *store, uint64_t now_ns);

#endif
