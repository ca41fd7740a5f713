#include "collector/coordination/capture_routes.h"

#include <errno.h>

#include "collector/coordination/fields.h"
#include "collector/coordination/outcome.h"
#include "collector/export/trace/routes.h"
#include "collector/store/sql.h"
#include "common/losses.h"

#define NODE_LOSSES_NS (3600 * NS_PER_S)

struct capture_query {
	const char *id, *job;
};

static int describe(struct store *store, const char *id, const char *job, json_t **out)
{
	struct dossier dossier;
	int err = dossier__load(store, id, job, &dossier);

	*out = err ? NULL : outcome__describe(&dossier);
	dossier__clear(&dossier);
	return err ?: *out ? 0 : -ENOMEM;
}

int api__capture(struct api_call *call)
{
	static const struct option_row rows[] = {
		{ "id", OPTION_STRING, .offset = offsetof(struct capture_query, id) },
		{ "job", OPTION_STRING, .offset = offsetof(struct capture_query, job) },
		{ 0 },
	};
	struct capture_query query = { 0 };
	const struct option_group groups[] = { { rows, &query }, { 0 } };
	json_t *outcome;
	int err = api__parse(call, groups);

	if (err || !query.id)
		return err ?: api__fail(call, API_BAD_REQUEST, "name a capture with id=ID");
	err = describe(call->store, query.id, query.job, &outcome);
	if (err == -ENOENT)
		return api__fail(call, API_NOT_FOUND,
				 "no capture '%s' is known yet; /api/v1/captures lists the latest",
				 query.id);
	return err ?: api__reply_json(call, outcome);
}

static int take_notice(struct sql_row *row, void *notices)
{
	return json_array_append_new(notices, sql__json(row, 0)) ? -ENOMEM : 0;
}

int api__captures(struct api_call *call)
{
	json_t *ids = NULL, *captures = json_array(), *notices = json_array();
	json_t *reply = json_pack("{so so}", "captures", captures, "notices", notices), *outcome;
	int err = reply ? api__parse(call, &(struct option_group){ 0 }) : -ENOMEM;

	err = err ?: dossier__list(call->store, true, &ids);
	for (size_t i = 0; i < json_array_size(ids) && !err; i++) {
		err = describe(call->store, json_string_value(json_array_get(ids, i)), NULL,
			       &outcome);
		json_object_del(outcome, "nodes");
		json_array_append_new(captures, outcome);
	}
	if (!err)
		err = sql__each(call->store, take_notice, notices,
				"SELECT status FROM notices ORDER BY number DESC", "");
	err = err ?: api__reply_json(call, json_incref(reply));
	json_decref(reply);
	json_decref(ids);
	return err;
}

static int take_node(struct sql_row *row, void *nodes)
{
	json_t *beat = sql__json(row, 0), *jobs = json_object_get(beat, "jobs");
	json_t *abilities = json_object_get(beat, "abilities");
	uint64_t seen_ns = sql__unsigned(row, 1);
	const char *state = seen_ns + NODE_ALIVE_NS > clock__unix_ns() ? "alive" : "silent";
	json_t *node = json_pack(
		"{ss ss so ss sb so so s[]}", "node", field__text(beat, "node"), "state",
		field__flag(beat, "leaving") ? "stopped" : state, "seen", request__time(seen_ns),
		"release", field__text(beat, "release"), "gpu", field__flag(beat, "gpu"), "jobs",
		json_is_object(jobs) ? json_incref(jobs) : json_object(), "abilities",
		json_is_object(abilities) ? json_incref(abilities) : json_object(), "losses");

	json_decref(beat);
	return json_array_append_new(nodes, node) ? -ENOMEM : 0;
}

static int take_node_loss(struct sql_row *row, void *lists)
{
	json_t *list = json_object_get(lists, sql__text(row, 0));
	const char *name = sql__text(row, 1);

	if (!list)
		return 0;
	return json_array_append_new(list, json_pack("{ss sI sb sb ss}", "name", name, "count",
						     (json_int_t)sql__unsigned(row, 2), "unknown",
						     sql__signed(row, 3) != 0, "node_wide", true,
						     "text", loss__describe(name)))
		       ? -ENOMEM
		       : 0;
}

static int add_node_losses(struct store *store, const json_t *nodes)
{
	json_t *lists = json_object(), *node;
	size_t i;
	int err;

	json_array_foreach(nodes, i, node)
		json_object_set(lists, field__text(node, "node"), json_object_get(node, "losses"));
	err = sql__each(store, take_node_loss, lists,
			"SELECT node, name, sum(CAST(count AS REAL)), max(unknown) FROM losses"
			" JOIN runs ON runs.id = losses.run WHERE losses.end_ns > ?"
			" GROUP BY node, name ORDER BY node, name",
			"u", clock__unix_ns() - NODE_LOSSES_NS);
	json_decref(lists);
	return err;
}

int api__nodes(struct api_call *call)
{
	json_t *nodes = json_array();
	int err = api__parse(call, &(struct option_group){ 0 });

	if (!err)
		err = sql__each(call->store, take_node, nodes,
				"SELECT heartbeat, seen_ns FROM nodes ORDER BY name", "");
	err = err ?: add_node_losses(call->store, nodes);
	err = err ?: api__reply_json(call, json_incref(nodes));
	json_decref(nodes);
	return err;
}

static int annotate(struct api_call *call, const struct store_selection *capture, json_t *summary)
{
	json_t *warnings = json_object_get(summary, "warnings"), *outcome, *missed, *item;
	int err = describe(call->store, capture->capture, capture->job, &outcome), failed = 0;
	bool open, requested;
	size_t i;

	if (err)
		return err == -ENOENT ? 0 : err;
	missed = json_object_get(outcome, "missed");
	requested = field__is(outcome, "origin", "request");
	open = requested && field__is(outcome, "state", "open");
	if (open)
		failed |= json_array_append_new(
			warnings, json_string("the capture is still open, so more may arrive"));
	if (open || json_array_size(missed))
		failed |= json_object_set(summary, "partial", json_true());
	json_array_foreach(missed, i, item)
		failed |= json_array_append(warnings, json_object_get(item, "message"));
	json_array_foreach(json_object_get(outcome, "warnings"), i, item)
		failed |= list__add_once(warnings, json_incref(item));
	failed |= json_object_set(summary, "missed", missed);
	if (requested && json_object_get(outcome, "request"))
		failed |= json_object_set(summary, "request", json_object_get(outcome, "request"));
	json_decref(outcome);
	return failed ? -ENOMEM : 0;
}

int api__coordinated_trace(struct api_call *call)
{
	return api__annotated_trace(call, annotate);
}

int api__coordinated_rank_traces(struct api_call *call)
{
	return api__annotated_rank_traces(call, annotate);
}
