/*
 * summaries.h - makes the summaries of slots (store/slots.h), and rolls old windows up into them.
 * Collectors that share a store share this work. Call these outside a transaction. Each does a
 * short piece of work, and returns 1 if there may be more, 0 if not, or -errno.
 */
#ifndef LOCKSTEP_SUMMARIES_H
#define LOCKSTEP_SUMMARIES_H

#include "collector/store/store.h"

int summaries__make(struct store *store, uint64_t now_ns);
/* Replaces the windows of long slots that ended by before_ns, once they have a summary. */
int summaries__roll_up(struct store *store, uint64_t before_ns);

#endif
