#include "collector/store/lease.h"

#include <errno.h>

#include "collector/store/engine.h"

static int claim(struct store *store, const char *kind, const char *name, uint64_t now_ns,
		 uint64_t lease_ns)
{
	int64_t taken = 0;
	int err = sql__integer(store, &taken,
			       "INSERT INTO leases VALUES (?1 || ?2, ?3, ?5)"
			       " ON CONFLICT (name) DO UPDATE SET holder = ?3, until_ns = ?5"
			       " WHERE leases.holder = ?3 OR leases.until_ns <= ?4 RETURNING 1",
			       "tttuu", kind, name, store->holder, now_ns, now_ns + lease_ns);

	return err ?: taken ? 0 : -EBUSY;
}

int store__claim_job(struct store *store, const char *job, uint64_t now_ns, uint64_t lease_ns)
{
	return claim(store, "job ", job, now_ns, lease_ns);
}

int store__claim_duty(struct store *store, const char *duty, uint64_t now_ns, uint64_t lease_ns)
{
	return claim(store, "duty ", duty, now_ns, lease_ns);
}

int store__release_job(struct store *store, const char *job)
{
	return sql__execute(store, "DELETE FROM leases WHERE name = 'job ' || ? AND holder = ?",
			    "tt", job, store->holder);
}

int store__join_claimants(struct store *store, uint64_t now_ns, uint64_t lease_ns, int64_t *count)
{
	int err = sql__execute(store,
			       "DELETE FROM leases WHERE name LIKE 'claimant %' AND until_ns <= ?",
			       "u", now_ns);

	err = err ?: claim(store, "claimant ", store->holder, now_ns, lease_ns);
	if (err)
		return err;
	return sql__integer(store, count,
			    "SELECT count(*) FROM leases WHERE name LIKE 'claimant %'", "");
}

int store__release_claims(struct store *store)
{
	return sql__execute(store, "DELETE FROM leases WHERE holder = ?", "t", store->holder);
}
