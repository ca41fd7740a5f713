/*
 * sequences.h - which of an agent's messages have come. Retention leaves this record alone, so a
 * replay cannot bring back what was deleted or rolled up.
 */
#ifndef LOCKSTEP_STORE_SEQUENCES_H
#define LOCKSTEP_STORE_SEQUENCES_H

#include "collector/store/store.h"

/* Enters the batch's number. Returns 0, -EEXIST if it is there already, or another -errno. */
int sequences__claim(struct store *store, int64_t run, const Wire__Batch *batch);

#endif
