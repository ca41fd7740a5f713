#include "collector/coordination/outcome.h"

#include <inttypes.h>

#include "collector/coordination/fields.h"
#include "collector/coordination/misses.h"
#include "common/macros.h"

#define MAX_WARNINGS 100

static bool is_over(const struct dossier *d)
{
	vector__each(a, &d->answers)
		if (!answer__is_settled(a))
			return d->closed;
	return d->closed || d->answers.count;
}

static json_t *describe_node(const struct answer *a)
{
	static const char *const copied[] = { "code",      "reason", "waiting_for", "paused",
					      "gpu",       "start",  "end",         "first_step",
					      "processes", "events", "chunks",      "bytes",
					      "warnings" };
	json_t *node =
		json_pack("{ss ss sb sI}", "node", a->node, "state",
			  a->status ? field__text(a->status, "state") : "no_answer", "stored",
			  answer__is_settled(a), "stored_chunks", (json_int_t)a->stored_chunks);

	for (size_t i = 0; i < ARRAY_SIZE(copied); i++)
		if (json_object_get(a->status, copied[i]))
			json_object_set(node, copied[i], json_object_get(a->status, copied[i]));
	return node;
}

static json_t *list_nodes(const struct dossier *d)
{
	json_t *nodes = json_array();

	vector__each(a, &d->answers)
		if (!answer__is_bystander(a, d))
			json_array_append_new(nodes, describe_node(a));
	return nodes;
}

static void check_sample(const struct dossier *d, json_t *warnings)
{
	const json_t *chosen = json_object_get(d->assignment, "nodes");
	int64_t wanted = d->request ? d->request->gpu_nodes + d->request->cpu_nodes : 0;

	if (chosen && (int64_t)json_array_size(chosen) < wanted)
		json_array_append_new(
			warnings,
			json_sprintf("the sample has %zu of the %" PRId64 " GPU and %" PRId64
				     " CPU nodes that were asked for: no more appeared",
				     json_array_size(chosen), d->request->gpu_nodes,
				     d->request->cpu_nodes));
}

static void check_steps(const struct dossier *d, json_t *warnings)
{
	int64_t low = INT64_MAX, high = -1;

	vector__each(a, &d->answers) {
		int64_t step = field__integer(a->status, "first_step", -1);

		if (a->state == CAPTURE_DONE && step >= 0) {
			low = MIN(low, step);
			high = MAX(high, step);
		}
	}
	if (low < high)
		json_array_append_new(
			warnings, json_sprintf("the nodes began at different steps, from %" PRId64
					       " to %" PRId64,
					       low, high));
}

static json_t *list_warnings(const struct dossier *d)
{
	json_t *warnings = json_array(), *text;
	size_t i;

	check_sample(d, warnings);
	check_steps(d, warnings);
	vector__each(a, &d->answers) {
		json_array_foreach(json_object_get(a->status, "warnings"), i, text)
			if (json_is_string(text) && json_array_size(warnings) < MAX_WARNINGS &&
			    !answer__is_bystander(a, d))
				list__add_once(warnings, json_incref(text));
	}
	return warnings;
}

static const char *why_it_failed(const struct dossier *d)
{
	bool answered = false, unchosen = false;

	vector__each(a, &d->answers) {
		if (field__is(a->status, "code", STATUS_NO_KERNELS))
			return "launches were traced, but no kernels";
		if (a->status && !answer__is_bystander(a, d))
			return a->state == CAPTURE_DONE ? "nothing was recorded"
							: "no node recorded it";
		answered |= a->status != NULL;
		unchosen |= field__is(a->status, "code", STATUS_NOT_CHOSEN);
	}
	if (unchosen)
		return "no node of the kind that was asked for appeared";
	return answered ? "no process in any agent's scope matches the request"
			: "no agent answered; is one running, and can it reach the broker?";
}

static bool lacks_all_kernels(const struct dossier *d)
{
	bool lacks = false;

	vector__each(a, &d->answers) {
		if (a->state == CAPTURE_DONE)
			return false;
		lacks |= field__is(a->status, "code", STATUS_NO_KERNELS);
	}
	return lacks;
}

static const char *state_of(const struct dossier *d, const json_t *missed)
{
	bool recorded = json_array_size(d->jobs);

	if (!is_over(d))
		return "open";
	/* An agent's own capture may have had no process to record. */
	vector__each(a, &d->answers)
		recorded |= !d->requested && a->state == CAPTURE_DONE;
	if (!recorded || lacks_all_kernels(d))
		return "failed";
	return json_array_size(missed) ? "partial" : "done";
}

json_t *outcome__describe(const struct dossier *d)
{
	json_t *missed = misses__list(d, is_over(d));
	const char *origin = "request";
	json_t *outcome;

	vector__each(a, &d->answers)
		if (!d->requested)
			origin = field__is(a->status, "origin", "agent") ? "agent" : "process";
	outcome = json_pack("{si ss ss ss so sO so so so sO*}", "version", OUTCOME_VERSION, "id",
			    d->id, "state", state_of(d, missed), "origin", origin, "opened",
			    request__time(d->opened_ns), "jobs", d->jobs, "nodes", list_nodes(d),
			    "missed", missed, "warnings", list_warnings(d), "request",
			    d->request ? d->request->json : NULL);
	if (field__is(outcome, "state", "failed"))
		json_object_set_new(outcome, "reason", json_string(why_it_failed(d)));
	return outcome;
}
