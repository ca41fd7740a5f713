#include "collector/store/writer.h"

#include <errno.h>
#include <string.h>
#include <xxhash.h>

#include "collector/store/engine.h"
#include "collector/store/job_sum.h"
#include "collector/store/sequences.h"
#include "collector/store/slots.h"
#include "common/clock.h"
#include "common/macros.h"
#include "common/message.h"

#define REJECTED_KEPT 100

/* A batch on its way in, with the rows that it belongs to. */
struct addition {
	struct store *store;
	const struct store_input *message;
	const Wire__Batch *batch;
	const char *capture;
	int64_t run, job;
	bool is_new;
};

/* On a shared store the upsert locks the run, so one collector at a time claims its numbers. */
static int claim(struct addition *a)
{
	int err =
		sql__integer(a->store, &a->run,
			     "INSERT INTO runs (node, agent_run) VALUES (?1, ?2)"
			     " ON CONFLICT (node, agent_run) DO UPDATE SET node = ?1 RETURNING id",
			     "ti", a->batch->node, (int64_t)a->batch->agent_run);

	err = err ?: sequences__claim(a->store, a->run, a->batch);
	a->is_new = !err;
	return err == -EEXIST ? 0 : err;
}

static int find_job(struct addition *a)
{
	static const char find[] = "SELECT id FROM jobs WHERE name = ?";
	int err = sql__integer(a->store, &a->job, find, "t", a->batch->job);

	if (err || a->job)
		return err;
	err = sql__execute(a->store,
			   "INSERT INTO jobs (name, start_ns, end_ns, samples, world_size)"
			   " VALUES (?, ?, ?, 0, 0) ON CONFLICT DO NOTHING",
			   "tuu", a->batch->job, a->batch->start_ns, a->batch->end_ns);
	return err ?: sql__integer(a->store, &a->job, find, "t", a->batch->job);
}

/* A rank that starts again on its node has the pod of its youngest process. */
static int add_rank(struct addition *a, const Wire__Process *process)
{
	char **strings = a->batch->strings;
	bool has_pod = *strings[process->pod] && !process->helper;

	return sql__execute(a->store,
			    "INSERT INTO ranks (job, rank, node, pod, namespace, started_ns)"
			    " VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (job, rank, node)"
			    " DO UPDATE SET pod = ?4, namespace = ?5, started_ns = ?6"
			    " WHERE ?4 IS NOT NULL AND ranks.started_ns <= ?6",
			    "iitttu", a->job, (int64_t)process->rank, a->batch->node,
			    has_pod ? strings[process->pod] : NULL,
			    has_pod ? strings[process->pod_namespace] : NULL,
			    has_pod ? process->start_ns : 0);
}

static int add_ranks(struct addition *a)
{
	int err = 0;

	for (size_t i = 0; i < a->batch->n_processes && !err; i++)
		if (a->batch->processes[i]->rank >= 0)
			err = add_rank(a, a->batch->processes[i]);
	return err;
}

/* The same for the same ranks, processes and pods, in any order. */
static int64_t hash_roster(const Wire__Batch *batch)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < batch->n_processes; i++) {
		const Wire__Process *process = batch->processes[i];
		const char *pod = batch->strings[process->pod];
		uint64_t key[] = { (uint64_t)process->rank, process->pid,
				   XXH3_64bits(pod, strlen(pod)) };

		sum += process->rank < 0 ? 0 : XXH3_64bits(key, sizeof(key));
	}
	return (int64_t)sum;
}

static int add_job_run(struct addition *a)
{
	int64_t entered = 0, roster = hash_roster(a->batch);
	int err = sql__integer(a->store, &entered,
			       "INSERT INTO job_runs (job, run, start_ns, end_ns)"
			       " VALUES (?1, ?2, ?3, ?4) ON CONFLICT (job, run) DO UPDATE SET"
			       " start_ns = least(job_runs.start_ns, ?3),"
			       " end_ns = greatest(job_runs.end_ns, ?4) RETURNING roster",
			       "iiuu", a->job, a->run, a->batch->start_ns, a->batch->end_ns);

	if (err || entered == roster)
		return err;
	err = sql__execute(a->store, "UPDATE job_runs SET roster = ? WHERE job = ? AND run = ?",
			   "iii", roster, a->job, a->run);
	return err ?: add_ranks(a);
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

static int add_chunk(struct addition *a)
{
	const Wire__Timeline *timeline = a->batch->timeline;
	int64_t dump = is_thread_dump(timeline);

	return sql__execute(
		a->store,
		"INSERT INTO capture_parts AS part"
		" VALUES (?1, ?2, ?3, ?4, ?5, ?6, 1, ?7, ?8)"
		" ON CONFLICT (job, capture, run) DO UPDATE SET"
		" start_ns = least(part.start_ns, ?4), end_ns = greatest(part.end_ns, ?5),"
		" events = part.events + ?6, chunks = part.chunks + 1,"
		" expected = greatest(part.expected, ?7), dump = greatest(part.dump, ?8)",
		"itiuuuii", a->job, a->capture, a->run, a->batch->start_ns, a->batch->end_ns,
		(uint64_t)timeline->n_events, timeline->last ? (int64_t)timeline->chunk + 1 : 0,
		dump);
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

static int add_rows(struct addition *a)
{
	const Wire__Batch *batch = a->batch;
	int err = add_losses(a);

	if (err || !*batch->job)
		return err;
	err = add_job_run(a);
	if (!err)
		err = a->capture ? add_chunk(a)
				 : slots__add_window(a->store, a->job, a->run, batch->start_ns);
	if (err)
		return err;
	return sql__execute(
		a->store,
		"INSERT INTO batches (job, capture, run, sequence, start_ns, end_ns, data)"
		" VALUES (?, ?, ?, ?, ?, ?, ?)",
		"itiuuub", a->job, a->capture, a->run, batch->sequence, batch->start_ns,
		batch->end_ns, a->message->data, a->message->bytes);
}

static int compare_runs(const void *left, const void *right)
{
	const Wire__Batch *a = ((const struct addition *)left)->batch;
	const Wire__Batch *b = ((const struct addition *)right)->batch;
	int order = strcmp(a->node, b->node) ?: COMPARE(a->agent_run, b->agent_run);

	return order ?: COMPARE(a->sequence, b->sequence);
}

static int compare_jobs(const void *left, const void *right)
{
	const struct addition *a = left, *b = right;

	return strcmp(a->batch->job, b->batch->job) ?: compare_runs(left, right);
}

/* The additions are new, and sorted by job. */
static int add_by_job(struct addition *all, size_t count)
{
	struct job_sum sum = { 0 };
	int err = 0;

	for (size_t i = 0; i < count && !err; i++) {
		if (i && !strcmp(all[i].batch->job, all[i - 1].batch->job))
			all[i].job = all[i - 1].job;
		else if (*all[i].batch->job)
			err = find_job(&all[i]);
		err = err ?: add_rows(&all[i]);
	}
	for (size_t i = 0; i < count && !err; i++) {
		if (!*all[i].batch->job)
			continue;
		err = job_sum__add(&sum, all[i].batch, all[i].message->bytes);
		if (!err && (i + 1 == count || all[i + 1].job != all[i].job))
			err = job_sum__flush(&sum, all[i].store, all[i].job);
	}
	return err;
}

/*
 * Every collector locks runs and then jobs in the same order, so they do not deadlock; and jobs,
 * for which they all compete, last. Returns how many messages were new, or -errno.
 */
static int add_in_order(struct addition *all, size_t count)
{
	size_t added = 0;
	int err = 0;

	qsort(all, count, sizeof(*all), compare_runs);
	for (size_t i = 0; i < count && !err; i++) {
		err = claim(&all[i]);
		if (all[i].is_new)
			all[added++] = all[i];
	}
	qsort(all, added, sizeof(*all), compare_jobs);
	return err ?: add_by_job(all, added) ?: (int)added;
}

const char *store__objection(const Wire__Batch *batch)
{
	size_t longest = MAX(strlen(batch->node), strlen(batch->job));

	if (!batch->sequence || batch->sequence >= INT64_MAX)
		return "its sequence number is impossible";
	if (batch->timeline)
		longest = MAX(longest, strlen(batch->timeline->capture));
	return longest > STORE_MAX_NAME_BYTES ? "its node, job or capture has too long a name"
					      : NULL;
}

int store__add_all(struct store *store, const struct store_input *messages, size_t count)
{
	bool alone = !store->engine->in_transaction(store);
	struct addition *all = calloc(count + 1, sizeof(*all));
	int added = 0, err = all ? 0 : -ENOMEM;

	for (size_t i = 0; i < count && !err; i++) {
		const Wire__Batch *batch = messages[i].batch;

		all[i] = (struct addition){ store, &messages[i], batch,
					    .capture = batch->timeline ? batch->timeline->capture
								       : NULL };
		err = store__objection(batch) ? -EINVAL : 0;
	}
	if (!err && alone)
		err = store->engine->begin(store, false);
	if (!err) {
		added = add_in_order(all, count);
		err = alone ? store__end(store, MIN(added, 0)) : 0;
	}
	free(all);
	return err ?: added;
}

int store__add(struct store *store, const Wire__Batch *batch, const void *data, size_t bytes)
{
	int added = store__add_all(store, &(struct store_input){ batch, data, bytes }, 1);

	return added ? MIN(added, 0) : -EEXIST;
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

static int keep_rejected(struct store *store, const char *origin, const char *reason,
			 const void *data, size_t bytes)
{
	int64_t id = 0;
	int err =
		sql__integer(store, &id,
			     "INSERT INTO rejected (hash, origin, reason, data) VALUES (?, ?, ?, ?)"
			     " ON CONFLICT DO NOTHING RETURNING id",
			     "ittb", (int64_t)XXH3_64bits(data, bytes), origin, reason, data,
			     MIN(bytes, (size_t)MESSAGE_MAX_BYTES));

	if (err || !id) /* without an id it is a replay, which is counted already */
		return err;
	err = sql__execute(store,
			   "DELETE FROM rejected WHERE id NOT IN"
			   " (SELECT id FROM rejected ORDER BY id DESC LIMIT ?)",
			   "i", (int64_t)REJECTED_KEPT);
	if (err)
		return err;
	return sql__execute(
		store,
		"INSERT INTO rejections VALUES (?1, ?2, 1, ?3) ON CONFLICT (reason)"
		" DO UPDATE SET origin = ?2, count = rejections.count + 1, latest_ns = ?3",
		"ttu", reason, origin, clock__unix_ns());
}

int store__set_aside(struct store *store, const char *origin, const char *reason, const void *data,
		     size_t bytes)
{
	if (store->engine->in_transaction(store))
		return keep_rejected(store, origin, reason, data, bytes);
	return store__end(store,
			  store__begin(store) ?: keep_rejected(store, origin, reason, data, bytes));
}
