#include "collector/export/trace/summary.h"

#include <inttypes.h>
#include <string.h>

#include "collector/api/values.h"
#include "collector/export/trace/clocks.h"
#include "collector/export/wording.h"
#include "common/losses.h"
#include "common/macros.h"

/* Jansson's functions accept NULL and fail, so the builders only collect their results. */

static json_t *pod_json(const struct timeline_process *process)
{
	if (!process->pod[0])
		return json_null();
	return json_pack("{ssssss}", "namespace", process->pod_namespace, "name", process->pod,
			 "container", process->container);
}

static int add_process(json_t *summary, const struct timeline_process *process)
{
	json_t *metadata = json_object(), *devices = json_array();
	int failed = 0;

	table__each(const char *, value, &process->metadata)
		failed |= json_object_set_new(metadata, table__key(value), json_string(*value));
	vector__each(device, &process->devices)
		failed |= json_array_append_new(
			devices, json_pack("{sIsI}", "device", (json_int_t)(*device)->index, "pid",
					   (json_int_t)(*device)->trace_pid));
	failed |= json_object_update_missing(json_object_get(summary, "metadata"), metadata);
	return failed |
	       json_array_append_new(
		       json_object_get(summary, "processes"),
		       json_pack("{sIsosbsssIsssosososo}", "pid", (json_int_t)process->trace_pid,
				 "rank", value__rank(process->rank), "helper", process->helper,
				 "node", process->node, "node_pid", (json_int_t)process->pid,
				 "name", process->name, "devices", devices, "metadata", metadata,
				 "gpu_traced_ns", value__count(process->traced_ns), "pod",
				 pod_json(process)));
}

/* A count that is unknown is null, never 0; "at_least" has what the other sources counted. */
static int add_loss(json_t *summary, const struct store_loss *loss)
{
	json_t *entry = json_pack("{sssosbsbss}", "name", loss->name, "count",
				  loss->unknown ? json_null() : value__count(loss->count),
				  "unknown", loss->unknown, "node_wide", loss->node_wide,
				  "description", loss__describe(loss->name));
	int failed = loss->unknown
			     ? json_object_set_new(entry, "at_least", value__count(loss->count))
			     : 0;

	return failed | json_array_append_new(json_object_get(summary, "losses"), entry);
}

static int add_breach(json_t *summary, const char *kind, const char *node, int32_t rank,
		      uint64_t count, json_t *message)
{
	if (!count) {
		json_decref(message);
		return 0;
	}
	return json_array_append_new(json_object_get(summary, "broken_invariants"),
				     json_pack("{ssss?sososo}", "kind", kind, "node", node, "rank",
					       value__rank(rank), "count", value__count(count),
					       "message", message));
}

/* One rank's trace lacks nothing just because other ranks record on. */
static bool is_one_complete_rank(const struct timeline *timeline)
{
	table__each(struct timeline_process, process, &timeline->processes)
		if (!process->complete)
			return false;
	return timeline->rank >= 0;
}

static int check_sender(json_t *summary, const struct timeline *timeline,
			const struct timeline_sender *sender)
{
	bool unfinished = !sender->finished && !is_one_complete_rank(timeline);
	uint64_t expected = sender->highest_chunk + 1;
	uint64_t missing = expected - MIN(sender->chunks, expected);
	int failed = 0;

	if (missing || unfinished)
		failed = json_object_set_new(summary, "partial", json_true());
	failed |= add_breach(summary, "missing_chunks", sender->node, -1, missing,
			     json_sprintf("%" PRIu64 " of %" PRIu64
					  " chunks from node %s are missing",
					  missing, expected, sender->node));
	return failed | add_breach(summary, "unfinished", sender->node, -1, unfinished,
				   json_sprintf("the last chunk from node %s has not arrived: the "
						"capture is still running, or its agent stopped",
						sender->node));
}

static int check_process(json_t *summary, const struct timeline_process *process)
{
	const struct {
		const char *kind, *text;
		uint64_t count;
	} checks[] = {
		{ "launches_without_kernels", "launches have no device activity",
		  process->unexecuted },
		{ "kernels_without_launches", "device activities have no launch",
		  process->unlaunched },
		{ "repeated_correlations", "launches repeat a correlation id", process->repeated },
	};
	int failed = 0;

	for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
		failed |= add_breach(
			summary, checks[i].kind, process->node, process->rank, checks[i].count,
			json_sprintf("%" PRIu64 " %s in process %u on node %s", checks[i].count,
				     checks[i].text, process->pid, process->node));
	return failed;
}

/* A capture may aim at some ranks only, so this is a list and not a broken invariant. */
static int add_absent_ranks(json_t *summary, const struct timeline *timeline,
			    const struct store_job *job)
{
	const struct table *processes = &timeline->processes;
	int32_t previous = -1;
	size_t at = 0;
	int failed = 0;

	vector__each(known, &job->ranks) {
		const struct timeline_process *process = NULL;

		if (known->rank == previous ||
		    (timeline->rank >= 0 && known->rank != timeline->rank))
			continue;
		previous = known->rank;
		for (; at < processes->values.count; at++) {
			process = processes->values.items[at];
			if (process->rank >= known->rank)
				break;
		}
		if (!process || process->rank != known->rank)
			failed |= json_array_append_new(json_object_get(summary, "absent_ranks"),
							json_integer(known->rank));
	}
	return failed;
}

json_t *trace_summary__build(const struct timeline *timeline, const struct store_job *job,
			     const struct store_losses *losses)
{
	json_t *summary =
		json_pack("{sisssssososbs{}s[]s[]s[]s[]s[]}", "version", TRACE_SUMMARY_VERSION,
			  "job", timeline->selection.job, "capture", timeline->selection.capture,
			  "start_ns", value__count(timeline->start_ns), "end_ns",
			  value__count(timeline->end_ns), "partial", false, "metadata", "warnings",
			  "losses", "broken_invariants", "absent_ranks", "processes");
	int failed = add_absent_ranks(summary, timeline, job) | !summary;

	vector__each(warning, &timeline->warnings.values)
		failed |= json_array_append_new(json_object_get(summary, "warnings"),
						json_string(table__key(*warning)));
	failed |= trace_clocks__describe(timeline, summary);
	vector__each(loss, &losses->counters)
		failed |= add_loss(summary, loss);
	vector__each(gap, &losses->gaps)
		failed |= add_breach(summary, "missing_messages", gap->node, -1,
				     gap->last_sequence - gap->first_sequence + 1,
				     json_string(wording__gap(gap).text));
	table__each(struct timeline_sender, sender, &timeline->senders)
		failed |= check_sender(summary, timeline, sender);
	table__each(struct timeline_process, process, &timeline->processes) {
		failed |= add_process(summary, process);
		failed |= check_process(summary, process);
	}
	failed |= add_breach(summary, "unknown_events", NULL, -1, timeline->unknown_events,
			     json_sprintf("%" PRIu64 " events from a newer agent are left out; "
					  "upgrade the collector",
					  timeline->unknown_events));
	if (failed)
		json_decref(summary);
	return failed ? NULL : summary;
}
