#include "collector/coordination/dossier.h"

#include <errno.h>
#include <string.h>

#include "collector/coordination/fields.h"
#include "collector/store/sql.h"
#include "common/macros.h"

/* A node that fell silent with the job on it is missed for this long, and then forgotten. */
#define NODE_MISSED_NS (600 * NS_PER_S)
#define CAPTURES_KEPT 10000
#define CAPTURES_LISTED 100

struct creation {
	struct store *store;
	const struct request *request;
	uint64_t now_ns;
};

static bool needs_holder(const struct request *r, const json_t *ranks)
{
	if (!ranks || request__picks_processes(r) || request__samples_nodes(r))
		return false;
	for (size_t i = 0; i < json_array_size(r->ranks); i++)
		if (list__has(ranks, json_array_get(r->ranks, i)))
			return true;
	return !r->ranks;
}

static int expect_node(struct sql_row *row, void *context)
{
	const struct creation *c = context;
	const struct request *r = c->request;
	const char *node = sql__text(row, 0);
	json_t *heartbeat = r->job ? sql__json(row, 2) : NULL;
	const json_t *ranks = json_object_get(json_object_get(heartbeat, "jobs"), r->job);
	bool needed = needs_holder(r, ranks);
	int err = 0;

	if (node && request__names_node(r, node) &&
	    (needed || sql__unsigned(row, 1) + NODE_ALIVE_NS > c->now_ns))
		err = sql__execute(c->store,
				   "INSERT INTO answers (capture, node, needed, ranks)"
				   " VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
				   "ttij", r->id, node, (int64_t)needed, ranks);
	json_decref(heartbeat);
	return err;
}

static int expect_nodes(struct store *store, const struct request *r, uint64_t now_ns)
{
	int err = sql__each(store, expect_node, &(struct creation){ store, r, now_ns },
			    "SELECT name, seen_ns, heartbeat FROM nodes"
			    " WHERE leaving = 0 AND seen_ns > ?",
			    "u", now_ns - MIN(now_ns, NODE_MISSED_NS));

	for (size_t i = 0; i < json_array_size(r->nodes) && !request__samples_nodes(r) && !err; i++)
		err = sql__execute(store,
				   "INSERT INTO answers (capture, node, needed) VALUES (?, ?, 1)"
				   " ON CONFLICT (capture, node) DO UPDATE SET needed = 1",
				   "tt", r->id, json_string_value(json_array_get(r->nodes, i)));
	return err;
}

static int forget_oldest(struct store *store, int64_t newest)
{
	int err = sql__execute(store,
			       "DELETE FROM answers WHERE capture IN"
			       " (SELECT id FROM captures WHERE number <= ?)",
			       "i", newest - CAPTURES_KEPT);

	return err
		       ?: sql__execute(store, "DELETE FROM captures WHERE number <= ?", "i",
				       newest - CAPTURES_KEPT);
}

int dossier__create(struct store *store, const char *id, const struct request *request,
		    bool requested, uint64_t now_ns)
{
	int64_t readable = -1, number = 0;
	int err = sql__integer(store, &readable,
			       "SELECT request IS NOT NULL FROM captures WHERE id = ?", "t", id);

	if (err || readable > 0 || (!readable && !request))
		return err ?: -EEXIST;
	/* The id of a request that could not be read is free for a corrected one. */
	err = sql__execute(store, "DELETE FROM answers WHERE capture = ?", "t", id);
	err = err ?: sql__execute(store, "DELETE FROM captures WHERE id = ?", "t", id);
	if (!err)
		err = sql__integer(store, &number,
				   "INSERT INTO captures (id, request, requested, dump,"
				   " opened_ns, changed_ns) VALUES (?1, ?2, ?3, ?4, ?5, ?5)"
				   " RETURNING number",
				   "tjiiu", id, request ? request->json : NULL, (int64_t)requested,
				   (int64_t)(request && request->type == REQUEST_STACKS), now_ns);
	if (!err && request && requested)
		err = expect_nodes(store, request, now_ns);
	return err ?: forget_oldest(store, number);
}

static int take_capture(struct sql_row *row, void *context)
{
	struct dossier *d = context;
	struct request_error error;
	json_t *json = sql__json(row, 0);

	d->opened_ns = sql__unsigned(row, 1);
	d->request = json ? request__from_json(json, d->opened_ns, &error) : NULL;
	json_decref(json);
	d->changed_ns = sql__unsigned(row, 2);
	d->noted_chunks = sql__signed(row, 3);
	d->requested = sql__signed(row, 4);
	d->closed = sql__signed(row, 5);
	d->assignment = sql__json(row, 6);
	d->jobs = json_array();
	return d->jobs ? 0 : -ENOMEM;
}

static void answer__clear(struct answer *a)
{
	free(a->node);
	json_decref(a->ranks);
	json_decref(a->status);
}

static bool lists_job(const json_t *status, const char *job)
{
	const json_t *processes = json_object_get(status, "processes");

	for (size_t i = 0; i < json_array_size(processes); i++)
		if (field__is(json_array_get(processes, i), "job", job))
			return true;
	return false;
}

struct loading {
	struct store *store;
	struct dossier *dossier;
	const char *job;
};

/* The node's status is about other jobs. Its chunks say whether it had a part in this one. */
static int narrow_to_job(const struct loading *l, struct answer *a, bool *has_part)
{
	int64_t complete = -1;
	int err = sql__integer(l->store, &complete,
			       "SELECT expected > 0 FROM capture_parts JOIN runs ON runs.id = run"
			       " WHERE capture = ? AND node = ? AND job ="
			       " (SELECT id FROM jobs WHERE name = ?) ORDER BY end_ns",
			       "ttt", l->dossier->id, a->node, l->job);

	*has_part = complete >= 0;
	if (complete > 0) {
		json_decref(a->status);
		a->status = json_pack("{ss}", "state", capture_state__name(CAPTURE_DONE));
		a->state = CAPTURE_DONE;
	}
	return err;
}

static int count_chunks(const struct loading *l, struct answer *a)
{
	/* Each start of an agent numbers the chunks of --capture from 0. */
	bool one_run = field__is(a->status, "origin", "agent");

	if (a->state < CAPTURE_RECORDING || a->state == CAPTURE_REFUSED)
		return 0;
	return sql__integer(l->store, &a->stored_chunks,
			    "SELECT sum(chunks) FROM capture_parts JOIN runs ON runs.id = run"
			    " WHERE capture = ? AND node = ? AND (? = 0 OR agent_run = ?)",
			    "ttii", l->dossier->id, a->node, (int64_t)one_run,
			    (int64_t)strtoull(field__text(a->status, "agent_run"), NULL, 16));
}

static int take_answer(struct sql_row *row, void *context)
{
	const struct loading *l = context;
	struct answer a = { .node = sql__copy_text(row, 0),
			    .needed = sql__signed(row, 1),
			    .ranks = sql__json(row, 2),
			    .status = sql__json(row, 3),
			    .answered_ns = sql__unsigned(row, 4),
			    .alive_ns = MAX(sql__unsigned(row, 4), sql__unsigned(row, 5)) };
	bool has_part = true;
	int err;

	a.state = MAX(capture_state__parse(field__text(a.status, "state")), NO_ANSWER);
	err = a.node ? count_chunks(l, &a) : -ENOMEM;
	if (!err && l->job && !lists_job(a.status, l->job))
		err = narrow_to_job(l, &a, &has_part);
	if (!err && has_part)
		err = vector__push(&l->dossier->answers, a);
	if (err || !has_part)
		answer__clear(&a);
	return err;
}

static int take_name(struct sql_row *row, void *names)
{
	json_t *name = json_string(sql__text(row, 0));

	return json_array_append_new(names, name) ? -ENOMEM : 0;
}

int dossier__load(struct store *store, const char *id, const char *job, struct dossier *out)
{
	struct loading loading = { store, out, NULL };
	int err;

	*out = (struct dossier){ .id = id };
	err = sql__each(store, take_capture, out,
			"SELECT request, opened_ns, changed_ns, chunks, requested, closed,"
			" assignment FROM captures WHERE id = ?",
			"t", id);
	if (err || !out->jobs)
		return err ?: -ENOENT;
	loading.job = out->requested ? NULL : job;
	err = sql__each(store, take_answer, &loading,
			"SELECT node, needed, ranks, status, answers.seen_ns, nodes.seen_ns"
			" FROM answers LEFT JOIN nodes ON name = node AND leaving = 0 AND"
			" nodes.agent_run = answers.agent_run WHERE capture = ? ORDER BY node",
			"t", id);
	if (!err)
		err = sql__each(store, take_name, out->jobs,
				"SELECT DISTINCT name FROM capture_parts JOIN jobs ON jobs.id = job"
				" WHERE capture = ?1 AND name = coalesce(?2, name) ORDER BY name",
				"tt", id, loading.job);
	if (!err && out->request && out->request->job)
		err = sql__integer(store, &out->world_size,
				   "SELECT world_size FROM jobs WHERE name = ?", "t",
				   out->request->job);
	return err ?: loading.job && !out->answers.count ? -ENOENT : 0;
}

void dossier__clear(struct dossier *d)
{
	vector__each(a, &d->answers)
		answer__clear(a);
	vector__free(&d->answers);
	request__free(d->request);
	json_decref(d->assignment);
	json_decref(d->jobs);
	*d = (struct dossier){ 0 };
}

bool answer__is_settled(const struct answer *a)
{
	return a->state != NO_ANSWER && capture_state__is_final(a->state) &&
	       a->stored_chunks >= field__integer(a->status, "chunks", 0);
}

bool answer__is_bystander(const struct answer *a, const struct dossier *d)
{
	if (a->state == NO_ANSWER)
		return !a->needed;
	if (field__is(a->status, "code", STATUS_NOT_CHOSEN))
		return true;
	/* A node that had the job and no longer has it is not missed; the job's ranks may be. */
	return field__is(a->status, "code", STATUS_NO_MATCH) &&
	       !(a->needed && d->request && d->request->nodes);
}

int dossier__list(struct store *store, bool all, json_t **out)
{
	int err = -ENOMEM;

	*out = json_array();
	if (*out && all)
		err = sql__each(store, take_name, *out,
				"SELECT id FROM captures ORDER BY number DESC LIMIT ?", "i",
				(int64_t)CAPTURES_LISTED);
	else if (*out)
		err = sql__each(store, take_name, *out,
				"SELECT id FROM captures WHERE closed = 0 ORDER BY number DESC",
				"");
	return err;
}

int dossier__close(struct store *store, const struct dossier *d)
{
	int err = sql__execute(store, "UPDATE captures SET closed = 1 WHERE id = ?", "t", d->id);
	bool kept_one = false;

	/* In a fleet most nodes are bystanders. One stays, to show that agents did answer. */
	vector__each(a, &d->answers) {
		if (err || !answer__is_bystander(a, d))
			continue;
		if (a->status && !kept_one)
			kept_one = true;
		else
			err = sql__execute(store,
					   "DELETE FROM answers WHERE capture = ? AND node = ?",
					   "tt", d->id, a->node);
	}
	return err;
}
