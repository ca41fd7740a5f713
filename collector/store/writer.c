#include "collector/store/writer.h"

#include <errno.h>
#include <xxhash.h>

#include "collector/store/engine.h"
#include "common/clock.h"
#include "common/macros.h"
#include "common/message.h"

#define REJECTED_KEPT 100
#define LARGEST_COST_NS 0x1p52

/* A batch on its way in, with the rows that it belongs to. */
struct addition {
	struct store *store;
	const Wire__Batch *batch;
	const char *capture;
	int64_t run, job;
};

static int find_run(struct addition *a)
{
	return sql__integer(a->store, &a->run,
			    "INSERT INTO runs (node, agent_run) VALUES (?1, ?2)"
			    " ON CONFLICT DO UPDATE SET node = node RETURNING id",
			    "ti", a->batch->node, (int64_t)a->batch->agent_run);
}

/* Extends the range that ends just before the sequence, or starts one; then joins the next one. */
static int claim_sequence(struct addition *a)
{
	int64_t sequence = (int64_t)a->batch->sequence, last_before = -1, first = sequence;
	int err = sql__integer(a->store, &last_before,
			       "SELECT last FROM received WHERE run = ?1 AND first <= ?2"
			       " ORDER BY first DESC LIMIT 1",
			       "ii", a->run, sequence);

	if (err || last_before >= sequence)
		return err ?: -EEXIST;
	if (last_before == sequence - 1)
		err = sql__integer(a->store, &first,
				   "SELECT max(first) FROM received WHERE run = ?1 AND first < ?2",
				   "ii", a->run, sequence);
	if (!err)
		err = sql__execute(a->store,
				   "INSERT INTO received VALUES (?1, ?2, ?3, ?4, ?5)"
				   " ON CONFLICT DO UPDATE SET last = ?3, last_ns = ?5",
				   "iiiuu", a->run, first, sequence, a->batch->end_ns,
				   a->batch->start_ns);
	if (!err)
		err = sql__execute(a->store,
				   "UPDATE received SET last = next.last, last_ns = next.last_ns"
				   " FROM received AS next WHERE next.run = ?1 AND next.first = ?3"
				   " AND received.run = ?1 AND received.first = ?2",
				   "iii", a->run, first, sequence + 1);
	if (err)
		return err;
	return sql__execute(a->store, "DELETE FROM received WHERE run = ?1 AND first = ?2", "ii",
			    a->run, sequence + 1);
}

static int add_job(struct addition *a)
{
	const Wire__Batch *batch = a->batch;
	uint64_t samples = 0, world_size = 0;
	int err;

	for (size_t i = 0; batch->profile && i < batch->profile->n_totals; i++)
		if (batch->profile->totals[i]->kind == WIRE__KIND__KIND_SAMPLE)
			samples += batch->profile->totals[i]->count;
	for (size_t i = 0; i < batch->n_processes; i++)
		world_size = MAX(world_size, batch->processes[i]->world_size);
	err = sql__integer(a->store, &a->job,
			   "INSERT INTO jobs (name, start_ns, end_ns, samples, world_size)"
			   " VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET"
			   " start_ns = min(start_ns, ?2), end_ns = max(end_ns, ?3),"
			   " samples = samples + ?4, world_size = max(world_size, ?5) RETURNING id",
			   "tuuuu", batch->job, batch->start_ns, batch->end_ns, samples,
			   world_size);
	if (err)
		return err;
	return sql__execute(a->store,
			    "INSERT INTO job_runs VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET"
			    " start_ns = min(start_ns, ?3), end_ns = max(end_ns, ?4)",
			    "iiuu", a->job, a->run, batch->start_ns, batch->end_ns);
}

static int add_ranks(struct addition *a)
{
	int err = 0;

	for (size_t i = 0; i < a->batch->n_processes && !err; i++) {
		int64_t rank = a->batch->processes[i]->rank;

		if (rank >= 0)
			err = sql__execute(a->store,
					   "INSERT OR IGNORE INTO ranks VALUES (?1, ?2, ?3)", "iit",
					   a->job, rank, a->batch->node);
	}
	return err;
}

static bool is_thread_dump(const Wire__Timeline *timeline)
{
	bool has_threads = false;

	for (size_t i = 0; i < timeline->n_events; i++) {
		Wire__Kind kind = timeline->events[i]->kind;

		if (kind == WIRE__KIND__KIND_THREAD)
			has_threads = true;
		else if (kind != WIRE__KIND__KIND_WARNING && kind != WIRE__KIND__KIND_METADATA)
			return false;
	}
	return has_threads;
}

static int add_cost(struct addition *a, const char *source, double all_ns, double busiest_ns)
{
	if (all_ns <= 0 && busiest_ns <= 0)
		return 0;
	return sql__execute(a->store,
			    "INSERT INTO overheads VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE"
			    " SET all_ns = all_ns + ?3, busiest_ns = busiest_ns + ?4",
			    "ituu", a->job, source, (uint64_t)MIN(all_ns, LARGEST_COST_NS),
			    (uint64_t)MIN(busiest_ns, LARGEST_COST_NS));
}

static int add_overhead(struct addition *a)
{
	struct overhead_sum sum = { 0 };
	int err = overhead_sum__add(&sum, a->batch, -1) ?: add_cost(a, "", 0, sum.observed_ns);

	for (int source = 0; source <= COST_SOURCE_COUNT && !err; source++)
		err = add_cost(a, cost_source__name(source), sum.all_ns[source],
			       sum.busiest_ns[source]);
	return err;
}

static int add_chunk(struct addition *a)
{
	const Wire__Timeline *timeline = a->batch->timeline;
	int64_t dump = is_thread_dump(timeline);

	return sql__execute(a->store,
			    "INSERT INTO capture_parts VALUES (?1, ?2, ?3, ?4, ?5, ?6, 1, ?7, ?8)"
			    " ON CONFLICT DO UPDATE SET start_ns = min(start_ns, ?4),"
			    " end_ns = max(end_ns, ?5), events = events + ?6, chunks = chunks + 1,"
			    " expected = max(expected, ?7), dump = max(dump, ?8)",
			    "itiuuuii", a->job, a->capture, a->run, a->batch->start_ns,
			    a->batch->end_ns, (uint64_t)timeline->n_events,
			    timeline->last ? (int64_t)timeline->chunk + 1 : 0, dump);
}

static int add_losses(struct addition *a)
{
	const Wire__Batch *batch = a->batch;
	int err = 0;

	for (size_t i = 0; i < batch->n_losses && !err; i++) {
		const Wire__Loss *loss = batch->losses[i];

		if (loss->count || loss->unknown)
			err = sql__execute(
				a->store, "INSERT INTO losses VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
				"itiuutui", a->job, a->capture, a->run, batch->start_ns,
				batch->end_ns, loss->name, loss->count, (int64_t)loss->unknown);
	}
	return err;
}

static int add_to_job(struct addition *a, const void *data, size_t bytes)
{
	int err = add_job(a) ?: add_ranks(a);

	if (!err && a->batch->profile)
		err = add_overhead(a);
	if (!err && a->capture)
		err = add_chunk(a);
	if (err)
		return err;
	return sql__execute(a->store, "INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
			    "itiuuub", a->job, a->capture, a->run, a->batch->sequence,
			    a->batch->start_ns, a->batch->end_ns, data, bytes);
}

/* Ends the savepoint "message": keeps its changes unless `err` is set. */
static int finish(struct store *store, int err)
{
	if (!err)
		return sql__script(store, "RELEASE message");
	if (store->engine->in_transaction(store))
		err = sql__script(store, "ROLLBACK TO message; RELEASE message") ?: err;
	return err;
}

int store__add(struct store *store, const Wire__Batch *batch, const void *data, size_t bytes)
{
	struct addition a = { store, batch, batch->timeline ? batch->timeline->capture : NULL, 0,
			      0 };
	int err;

	if (!batch->sequence || batch->sequence >= INT64_MAX)
		return -EINVAL;
	err = sql__script(store, "SAVEPOINT message");
	if (err)
		return err;
	err = find_run(&a) ?: claim_sequence(&a);
	if (!err && *batch->job)
		err = add_to_job(&a, data, bytes);
	return finish(store, err ?: add_losses(&a));
}

int store__mark_imported(struct store *store, const char *job, const char *capture, uint64_t now_ns)
{
	int64_t id = 0;
	int err = sql__integer(store, &id,
			       "UPDATE jobs SET imported_ns = ? WHERE name = ? RETURNING id", "ut",
			       now_ns, job);

	if (err || !id)
		return err ?: -ENOENT;
	return sql__execute(store,
			    "INSERT INTO imported VALUES (?1, ?2, ?3)"
			    " ON CONFLICT (job, capture) DO UPDATE SET imported_ns = ?3",
			    "itu", id, capture, now_ns);
}

int store__set_aside(struct store *store, const char *origin, const char *reason, const void *data,
		     size_t bytes)
{
	int64_t id = 0;
	int err = sql__script(store, "SAVEPOINT message");

	if (err)
		return err;
	err = sql__integer(store, &id,
			   "INSERT OR IGNORE INTO rejected VALUES (NULL, ?, ?, ?, ?) RETURNING id",
			   "ittb", (int64_t)XXH3_64bits(data, bytes), origin, reason, data,
			   MIN(bytes, (size_t)MESSAGE_MAX_BYTES));
	if (err || !id) /* without an id it is a replay, which is counted already */
		return finish(store, err);
	err = sql__execute(store, "DELETE FROM rejected WHERE id <= ?", "i", id - REJECTED_KEPT);
	if (!err)
		err = sql__execute(
			store,
			"INSERT INTO rejections VALUES (?1, ?2, 1, ?3) ON CONFLICT DO UPDATE"
			" SET origin = ?2, count = count + 1, latest_ns = ?3",
			"ttu", reason, origin, clock__unix_ns());
	return finish(store, err);
}
