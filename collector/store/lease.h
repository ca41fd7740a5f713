/*
 * lease.h - lets one of the collectors that share a store do a piece of work at a time. The holder
 * is the collector, known by its machine and data directory: all its handles share its leases, and
 * it has them again at once after a restart. The store must be open for writing.
 */
#ifndef LOCKSTEP_LEASE_H
#define LOCKSTEP_LEASE_H

#include "collector/store/store.h"

/*
 * Takes or renews the job until now_ns + lease_ns. Returns 0, -EBUSY while another collector has
 * it, or -errno. Claim it before the work, and again in the transaction that stores the result.
 */
int store__claim_job(struct store *store, const char *job, uint64_t now_ns, uint64_t lease_ns);
/* The same for a duty that concerns the whole store. */
int store__claim_duty(struct store *store, const char *duty, uint64_t now_ns, uint64_t lease_ns);
/* Gives one job up. */
int store__release_job(struct store *store, const char *job);
/* Counts this collector among those that want jobs, for a lease, and says how many they are. */
int store__join_claimants(struct store *store, uint64_t now_ns, uint64_t lease_ns, int64_t *count);
/* Gives up all of this collector's leases, so that others need not wait for them to end. */
int store__release_claims(struct store *store);

#endif
