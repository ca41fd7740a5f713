#include "collector/store/sequences.h"

#include <errno.h>

#include "collector/store/sql.h"

/* Extends the range that ends just before the sequence, or starts one; then joins the next one. */
static int claim_anywhere(struct store *store, int64_t run, const Wire__Batch *batch)
{
	int64_t sequence = (int64_t)batch->sequence, last_before = -1, first = sequence;
	int err = sql__integer(store, &last_before,
			       "SELECT last FROM received WHERE run = ?1 AND first <= ?2"
			       " ORDER BY first DESC LIMIT 1",
			       "ii", run, sequence);

	if (err || last_before >= sequence)
		return err ?: -EEXIST;
	if (last_before == sequence - 1)
		err = sql__integer(store, &first,
				   "SELECT max(first) FROM received WHERE run = ?1 AND first < ?2",
				   "ii", run, sequence);
	if (!err)
		err = sql__execute(
			store,
			"INSERT INTO received VALUES (?1, ?2, ?3, ?4, ?5)"
			" ON CONFLICT (run, first) DO UPDATE SET last = ?3, last_ns = ?5",
			"iiiuu", run, first, sequence, batch->end_ns, batch->start_ns);
	if (!err)
		err = sql__execute(
			store,
			"UPDATE received SET last = later.last, last_ns = later.last_ns"
			" FROM received AS later WHERE later.run = ?1 AND later.first = ?3"
			" AND received.run = ?1 AND received.first = ?2",
			"iii", run, first, sequence + 1);
	if (err)
		return err;
	return sql__execute(store, "DELETE FROM received WHERE run = ?1 AND first = ?2", "ii", run,
			    sequence + 1);
}

int sequences__claim(struct store *store, int64_t run, const Wire__Batch *batch)
{
	int64_t extended = 0;
	/* Nearly every message follows the latest one. */
	int err = sql__integer(store, &extended,
			       "UPDATE received SET last = ?2, last_ns = ?3 WHERE run = ?1"
			       " AND first = (SELECT max(first) FROM received WHERE run = ?1)"
			       " AND last = ?2 - 1 RETURNING 1",
			       "iuu", run, batch->sequence, batch->start_ns);

	return err || extended ? err : claim_anywhere(store, run, batch);
}
