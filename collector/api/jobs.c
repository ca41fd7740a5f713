#include "collector/api/jobs.h"

#include <errno.h>

#include "collector/api/values.h"
#include "collector/monitor/ledger.h"
#include "common/clock.h"
#include "common/losses.h"
#include "common/version.h"

static json_t *describe_nodes(const struct store_job *job)
{
	json_t *nodes = json_array();

	vector__each(node, &job->nodes)
		nodes = value__append(nodes, json_string(*node));
	return nodes;
}

static json_t *describe_ranks(const struct store_job *job)
{
	json_t *ranks = json_array();

	vector__each(rank, &job->ranks)
		if (rank == job->ranks.items || rank->rank != rank[-1].rank)
			ranks = value__append(ranks, json_integer(rank->rank));
	return ranks;
}

static json_t *describe_placement(const struct store_job *job)
{
	json_t *placement = json_array();

	vector__each(rank, &job->ranks)
		placement =
			value__append(placement, json_pack("{si ss ss? ss?}", "rank", rank->rank,
							   "node", rank->node, "pod", rank->pod,
							   "namespace", rank->pod_namespace));
	return placement;
}

static json_t *describe_captures(const struct store_job *job)
{
	json_t *captures = json_array();

	vector__each(capture, &job->captures)
		captures = value__append(
			captures,
			json_pack("{ss sI sI sI sI sb sb sb}", "id", capture->id, "start_ns",
				  (json_int_t)capture->start_ns, "end_ns",
				  (json_int_t)capture->end_ns, "events",
				  (json_int_t)capture->events, "nodes", (json_int_t)capture->nodes,
				  "complete", capture->complete_nodes == capture->nodes, "dump",
				  capture->dump, "automatic", capture->automatic));
	return captures;
}

json_t *api__describe_losses(const struct store_losses *losses)
{
	json_t *counters = json_array();

	vector__each(loss, &losses->counters)
		counters = value__append(counters,
					 json_pack("{ss sI sb sb ss}", "name", loss->name, "count",
						   (json_int_t)loss->count, "unknown",
						   loss->unknown, "node_wide", loss->node_wide,
						   "text", loss__describe(loss->name)));
	return counters;
}

static json_t *describe_gaps(const struct store_losses *losses)
{
	json_t *gaps = json_array();

	vector__each(gap, &losses->gaps)
		gaps = value__append(gaps,
				     json_pack("{ss sI sI}", "node", gap->node, "first_sequence",
					       (json_int_t)gap->first_sequence, "last_sequence",
					       (json_int_t)gap->last_sequence));
	return gaps;
}

static json_t *describe_overhead(const struct overhead_sum *sum)
{
	json_t *sources;
	int failed = 0;

	if (sum->observed_ns <= 0)
		return json_null();
	sources = json_object();
	for (int source = 0; source < COST_SOURCE_COUNT; source++)
		failed |= json_object_set_new(
			sources, cost_source__name(source),
			json_pack("{sf sf sf}", "percent",
				  100 * overhead_sum__share_of(sum, source), "busiest_thread_ns",
				  sum->busiest_ns[source], "all_threads_ns", sum->all_ns[source]));
	if (failed) {
		json_decref(sources);
		return NULL;
	}
	return json_pack("{sf sf so}", "percent", 100 * overhead_sum__share(sum), "observed_ns",
			 sum->observed_ns, "sources", sources);
}

static json_t *describe_job(const struct store_job *job, const struct store_losses *losses)
{
	return json_pack("{ss sI sI sI sI sI sI so so so so so so so}", "name", job->name,
			 "start_ns", (json_int_t)job->start_ns, "end_ns", (json_int_t)job->end_ns,
			 "samples", (json_int_t)job->samples, "world_size",
			 (json_int_t)job->world_size, "rolled_up_ns", (json_int_t)job->rolled_up_ns,
			 "deleted_ns", (json_int_t)job->deleted_ns, "nodes", describe_nodes(job),
			 "ranks", describe_ranks(job), "placement", describe_placement(job),
			 "captures", describe_captures(job), "losses", api__describe_losses(losses),
			 "gaps", describe_gaps(losses), "overhead",
			 describe_overhead(&job->overhead));
}

static int reply_with_findings(struct api_call *call, const char *name, json_t *job)
{
	const struct ledger_query query = { .job = name, .filter = LEDGER_ONLY_OPEN };
	json_t *findings;
	int err = ledger__list(call->store, &query, &findings);

	if (!err && json_object_set_new(job, "findings", findings))
		err = -ENOMEM;
	err = err ?: api__reply_json(call, json_incref(job));
	json_decref(job);
	return err;
}

static int write_job(struct api_call *call, const char *name)
{
	struct store_losses losses = { 0 };
	struct store_job job;
	int err = api__find_job(call, name, &job);

	err = err ?: store__losses(call->store, &(struct store_selection){ .job = name }, &losses);
	err = err ?: reply_with_findings(call, name, describe_job(&job, &losses));
	store_losses__clear(&losses);
	store_job__clear(&job);
	return err;
}

int api__jobs(struct api_call *call)
{
	struct store_names names;
	int err = api__parse(call, &(struct option_group){ 0 });

	err = err ?: store__job_names(call->store, &names);
	if (err)
		return err;
	/* One job at a time, so that a fleet's list is never in memory as a whole. */
	fputs("[\n", call->out);
	for (size_t i = 0; i < names.count && !err; i++) {
		fputs(i ? "," : "", call->out);
		err = write_job(call, names.items[i]);
	}
	store_names__clear(&names);
	if (err)
		return err;
	fputs("]\n", call->out);
	return api__note_rejections(call);
}

int api__job(struct api_call *call)
{
	static const struct option_row rows[] = { { .name = "job", .type = OPTION_STRING }, { 0 } };
	struct store_selection selection = { 0 };
	const struct option_group groups[] = { { rows, &selection.job }, { 0 } };
	int err = api__parse(call, groups);

	err = err ?: write_job(call, selection.job);
	return err ?: api__note_losses(call, &selection);
}

int api__health(struct api_call *call)
{
	struct store_rejections rejections;
	json_t *set_aside;
	int err = store__rejections(call->store, &rejections);

	if (err)
		return err;
	set_aside = json_array();
	vector__each(rejection, &rejections)
		set_aside = value__append(set_aside,
					  json_pack("{ss ss sI}", "reason", rejection->reason,
						    "origin", rejection->origin, "count",
						    (json_int_t)rejection->count));
	store_rejections__clear(&rejections);
	return api__reply_json(call,
			       json_pack("{ss si sI so}", "version", LOCKSTEP_VERSION,
					 "store_version", STORE_VERSION, "time_ns",
					 (json_int_t)clock__unix_ns(), "set_aside", set_aside));
}
