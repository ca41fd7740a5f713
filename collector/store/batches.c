/* batches.c - reads stored messages back. */
#include "collector/store/batches.h"

#include <errno.h>

#include "common/log.h"
#include "common/macros.h"
#include "common/message.h"

int batches__visit_data(struct sql_row *row, void *context)
{
	const struct batch_visit *visit = context;
	size_t bytes;
	const void *data = sql__blob(row, 0, &bytes);
	const char *reason;
	Wire__Batch *batch;
	int err = message__decode(data, bytes, &batch, &reason);

	if (err) {
		log_error("cannot read a stored message: %s", reason);
		return err == -ENOMEM ? err : -EIO;
	}
	err = visit->visitor(batch, visit->context);
	message__free(batch);
	return err;
}

/* Only ids are sorted, so that SQLite never gathers the messages themselves. */
static int visit_id(struct sql_row *row, void *context)
{
	struct batch_visit *visit = context;

	return sql__each(visit->store, batches__visit_data, visit,
			 "SELECT data FROM batches WHERE id = ?", "u", sql__unsigned(row, 0));
}

static int visit_window(struct sql_row *row, void *context)
{
	const struct batch_visit *visit = context;
	const struct store_message message = { sql__unsigned(row, 0), sql__unsigned(row, 1),
					       sql__unsigned(row, 2), sql__unsigned(row, 3) };

	if (visit->selection->wants && !visit->selection->wants(&message, visit->context))
		return 0;
	return visit_id(row, context);
}

int batches__earliest_start(struct store *store, const struct store_selection *selection,
			    uint64_t *out_ns)
{
	int64_t longest_ns = 0;
	int err = sql__integer(store, &longest_ns,
			       "SELECT end_ns - start_ns FROM batches"
			       " WHERE job = (SELECT id FROM jobs WHERE name = ?)"
			       " AND capture IS NULL ORDER BY end_ns - start_ns DESC LIMIT 1",
			       "t", selection->job);

	*out_ns = selection->from_ns - MIN(selection->from_ns, (uint64_t)longest_ns);
	return err;
}

int store__each_batch(struct store *store, const struct store_selection *selection,
		      store_visitor visit, void *context)
{
	struct batch_visit state = { store, visit, context, selection };
	uint64_t earliest_ns;
	int err;

	if (selection->capture)
		return sql__each(
			store, visit_id, &state,
			"SELECT batches.id FROM batches JOIN runs ON runs.id = run"
			" WHERE job = (SELECT id FROM jobs WHERE name = ?1) AND capture = ?2"
			" AND (?3 = '' OR node = ?3) AND ?4 IN (agent_run, 0)"
			" ORDER BY node, run, sequence",
			"ttti", selection->job, selection->capture, selection->node ?: "",
			(int64_t)selection->agent_run);
	err = batches__earliest_start(store, selection, &earliest_ns);
	if (err)
		return err;
	return sql__each(
		store, visit_window, &state,
		"SELECT id, run, start_ns, end_ns FROM batches"
		" WHERE job = (SELECT id FROM jobs WHERE name = ?1)"
		" AND capture IS NULL AND (end_ns > ?2 OR start_ns >= ?2) AND start_ns < ?3"
		" AND start_ns >= ?4 ORDER BY start_ns",
		"tuuu", selection->job, selection->from_ns, selection->to_ns ?: UINT64_MAX,
		earliest_ns);
}

struct narrowing {
	uint64_t bytes_left, start_ns;
};

/* Ends with 1 at a message that belongs wholly before those that are enough. */
static int count_back(struct sql_row *row, void *context)
{
	struct narrowing *n = context;

	if (!n->bytes_left)
		return sql__unsigned(row, 1) <= n->start_ns;
	n->start_ns = sql__unsigned(row, 0);
	n->bytes_left -= MIN(n->bytes_left, sql__unsigned(row, 2));
	return 0;
}

int store__narrow(struct store *store, struct store_selection *selection, uint64_t bytes)
{
	struct narrowing n = { bytes, 0 };
	uint64_t earliest_ns;
	int result = batches__earliest_start(store, selection, &earliest_ns);

	if (result)
		return result;
	result = sql__each(
		store, count_back, &n,
		"SELECT start_ns, end_ns, length(data) FROM batches"
		" WHERE job = (SELECT id FROM jobs WHERE name = ?) AND capture IS NULL"
		" AND end_ns > ? AND start_ns < ? AND start_ns >= ? ORDER BY start_ns DESC",
		"tuuu", selection->job, selection->from_ns, selection->to_ns ?: UINT64_MAX,
		earliest_ns);
	if (result > 0)
		selection->from_ns = n.start_ns;
	return MIN(result, 0);
}
