#include "collector/store/peers.h"

#include "collector/store/engine.h"
#include "common/clock.h"

#define KEPT_NS (3600 * NS_PER_S)

int peers__report(struct store *store, uint64_t read_ns, uint64_t until_ns)
{
	int err = sql__execute(store, "DELETE FROM collectors WHERE until_ns < ?", "i",
			       (int64_t)(until_ns - KEPT_NS));

	if (err)
		return err;
	return sql__execute(store,
			    "INSERT INTO collectors VALUES (?1, ?2, ?3)"
			    " ON CONFLICT (holder) DO UPDATE SET read_ns = ?2, until_ns = ?3",
			    "tuu", store->holder, read_ns, until_ns);
}

int peers__furthest_behind(struct store *store, uint64_t *time_ns)
{
	int64_t earliest_ns = (int64_t)*time_ns;
	int err = sql__integer(store, &earliest_ns,
			       "SELECT read_ns FROM collectors WHERE holder <> ?1"
			       " AND until_ns > ?2 AND read_ns < ?2 ORDER BY read_ns LIMIT 1",
			       "tu", store->holder, *time_ns);

	*time_ns = (uint64_t)earliest_ns;
	return err;
}
