/* peers.h - how far each collector of a shared store has read. Times are Unix nanoseconds. */
#ifndef LOCKSTEP_STORE_PEERS_H
#define LOCKSTEP_STORE_PEERS_H

#include "collector/store/store.h"

/* This collector has stored all that it was sent before read_ns, and counts until until_ns. */
int peers__report(struct store *store, uint64_t read_ns, uint64_t until_ns);
/* Takes the time now, and moves it back to the earliest read_ns of any other collector. */
int peers__furthest_behind(struct store *store, uint64_t *time_ns);

#endif
