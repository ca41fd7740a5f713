/* jobs.c - reads what the store knows of its jobs. */
#include <errno.h>
#include <string.h>

#include "collector/store/sql.h"
#include "common/macros.h"

static int take_name(struct sql_row *row, void *context)
{
	struct store_names *names = context;
	char *name = sql__copy_text(row, 0);

	if (name && !vector__push(names, name))
		return 0;
	free(name);
	return -ENOMEM;
}

int store__job_names(struct store *store, struct store_names *out)
{
	int err;

	*out = (struct store_names){ 0 };
	err = sql__each(store, take_name, out, "SELECT name FROM jobs ORDER BY end_ns DESC, name",
			"");
	if (err)
		store_names__clear(out);
	return err;
}

void store_names__clear(struct store_names *names)
{
	vector__each(name, names)
		free(*name);
	vector__free(names);
}

static int take_job(struct sql_row *row, void *context)
{
	struct store_job *job = context;

	job->name = sql__copy_text(row, 0);
	job->start_ns = sql__unsigned(row, 1);
	job->end_ns = sql__unsigned(row, 2);
	job->samples = sql__unsigned(row, 3);
	job->world_size = (uint32_t)sql__unsigned(row, 4);
	job->imported_ns = sql__unsigned(row, 5);
	job->rolled_up_ns = sql__unsigned(row, 6);
	job->deleted_ns = sql__unsigned(row, 7);
	return job->name ? 0 : -ENOMEM;
}

static int take_node(struct sql_row *row, void *context)
{
	struct store_job *job = context;
	char *node = sql__copy_text(row, 0);

	if (node && !vector__push(&job->nodes, node))
		return 0;
	free(node);
	return -ENOMEM;
}

static void rank__clear(struct store_rank *rank)
{
	free(rank->node);
	free(rank->pod);
	free(rank->pod_namespace);
}

static int take_rank(struct sql_row *row, void *context)
{
	struct store_job *job = context;
	struct store_rank rank = { (int32_t)sql__signed(row, 0), sql__copy_text(row, 1),
				   sql__copy_text(row, 2), sql__copy_text(row, 3) };

	if (rank.node && !vector__push(&job->ranks, rank))
		return 0;
	rank__clear(&rank);
	return -ENOMEM;
}

static bool is_automatic(const char *id)
{
	size_t prefix = strlen(STORE_AUTOMATIC_PREFIX);

	return id && !strncmp(id, STORE_AUTOMATIC_PREFIX, prefix) &&
	       strspn(id + prefix, "0123456789abcdef") == 12;
}

static int take_capture(struct sql_row *row, void *context)
{
	struct store_job *job = context;
	struct store_capture capture = {
		.id = sql__copy_text(row, 0),
		.start_ns = sql__unsigned(row, 1),
		.end_ns = sql__unsigned(row, 2),
		.events = sql__unsigned(row, 3),
		.nodes = (uint32_t)sql__unsigned(row, 4),
		.complete_nodes = (uint32_t)sql__unsigned(row, 5),
		.automatic = is_automatic(sql__text(row, 0)),
		.dump = sql__signed(row, 6),
	};

	if (capture.id && !vector__push(&job->captures, capture))
		return 0;
	free(capture.id);
	return -ENOMEM;
}

static int take_cost(struct sql_row *row, void *context)
{
	struct overhead_sum *sum = &((struct store_job *)context)->overhead;
	const char *name = sql__text(row, 0);

	if (!name)
		return -ENOMEM;
	if (*name) {
		sum->all_ns[cost_source__find(name)] += sql__real(row, 1);
		sum->busiest_ns[cost_source__find(name)] += sql__real(row, 2);
	} else {
		sum->observed_ns = sql__real(row, 2);
	}
	return 0;
}

static const struct {
	sql_visitor take;
	const char *sql;
} job_parts[] = {
	{ take_job, "SELECT name, start_ns, end_ns, samples, world_size, imported_ns, rolled_up_ns,"
		    " deleted_ns FROM jobs "
		    "WHERE id = ?" },
	{ take_node, "SELECT DISTINCT node FROM job_runs JOIN runs ON runs.id = run WHERE job = ?"
		     " ORDER BY node" },
	{ take_cost, "SELECT source, all_ns, busiest_ns FROM overheads WHERE job = ?" },
	{ take_rank, "SELECT rank, node, pod, namespace FROM ranks WHERE job = ?"
		     " ORDER BY rank, node" },
	{ take_capture,
	  "SELECT capture, min(start_ns), max(end_ns), sum(events), count(*), sum(complete),"
	  " max(dump) = 1 OR capture IN (SELECT id FROM captures WHERE dump = 1) FROM ("
	  "  SELECT capture, min(start_ns) AS start_ns, max(end_ns) AS end_ns,"
	  "    sum(events) AS events, max(dump) AS dump,"
	  "    min(CASE WHEN chunks = expected THEN 1 ELSE 0 END) AS complete"
	  "  FROM capture_parts JOIN runs ON runs.id = run WHERE job = ? GROUP BY capture, node)"
	  " AS parts GROUP BY capture ORDER BY 2, 1" },
};

int store__job(struct store *store, const char *name, struct store_job *out)
{
	int64_t id = 0;
	int err = sql__integer(store, &id, "SELECT id FROM jobs WHERE name = ?", "t", name);

	*out = (struct store_job){ 0 };
	if (err || !id)
		return err ?: -ENOENT;
	for (size_t i = 0; i < ARRAY_SIZE(job_parts) && !err; i++)
		err = sql__each(store, job_parts[i].take, out, job_parts[i].sql, "i", id);
	if (err)
		store_job__clear(out);
	return err;
}

void store_job__clear(struct store_job *job)
{
	vector__each(node, &job->nodes)
		free(*node);
	vector__each(rank, &job->ranks)
		rank__clear(rank);
	vector__each(capture, &job->captures)
		free(capture->id);
	vector__free(&job->nodes);
	vector__free(&job->ranks);
	vector__free(&job->captures);
	free(job->name);
	*job = (struct store_job){ 0 };
}

const struct store_capture *store_job__latest_capture(const struct store_job *job, bool dump)
{
	const struct store_capture *latest = NULL;

	vector__each(capture, &job->captures)
		if (capture->dump == dump && (!latest || latest->automatic || !capture->automatic))
			latest = capture;
	return latest;
}
