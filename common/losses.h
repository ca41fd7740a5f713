/*
 * losses.h - everything that can be lost on the way to the store, by name. The names are part of
 * the wire format: add rows, never rename one. The text completes "N ..." for the user.
 */
#ifndef LOCKSTEP_LOSSES_H
#define LOCKSTEP_LOSSES_H

/* clang-format off */
#define LOSSES(X) \
	/* Sampler and processes */ \
	X(SAMPLES_DROPPED, "samples_dropped", "CPU samples were dropped because a ring was full") \
	X(SAMPLES_THINNED, "samples_thinned", "CPU samples were left out to keep the overhead budget; the others are weighted to stand for them") \
	X(PROCESS_RECORDS_DROPPED, "process_records_dropped", "forks, execs or mappings were dropped because a ring was full") \
	X(PROCESSES_UNFOLLOWED, "processes_unfollowed", "descendants of --pid were not followed because there were too many") \
	X(PODS_UNKNOWN, "pods_unknown", "events were left out because the Kubernetes API has not told of their pod") \
	X(COSTS_DROPPED, "costs_dropped", "measurements of overhead were dropped because too many threads ran") \
	/* Stacks */ \
	X(STACKS_TRUNCATED, "stacks_truncated", "stacks did not reach their root") \
	X(STACKS_DAMAGED, "stacks_damaged", "stacks met a damaged or unreadable file") \
	X(STACKS_SHED, "stacks_shed", "events lack their stack because the agent was near its memory limit") \
	/* Python */ \
	X(PYTHON_STACKS_UNREADABLE, "python_stacks_unreadable", "stacks lack some Python frames") \
	X(PYTHON_UNSUPPORTED, "python_unsupported", "processes ran a build of Python whose frames cannot be read") \
	/* Waits */ \
	X(WAITS_DROPPED, "waits_dropped", "waits were dropped because a ring or the table of threads was full") \
	X(WAIT_STACKS_MISSING, "wait_stacks_missing", "waits lack their user stack") \
	/* GPU */ \
	X(LAUNCHES_DROPPED, "launches_dropped", "launches were dropped because a ring was full") \
	X(LAUNCH_STACKS_SHED, "launch_stacks_shed", "launches lack a stack because a ring was nearly full") \
	X(LAUNCHES_UNPROBED, "launches_unprobed", "launches may have come before libcuda was probed") \
	X(SYNCS_DROPPED, "syncs_dropped", "calls that synchronise or copy were dropped or could not be probed") \
	X(SYNCS_UNFINISHED, "syncs_unfinished", "calls that synchronise or copy were not timed to their end, to keep the overhead budget") \
	X(GPU_UNAVAILABLE, "gpu_unavailable", "attempts to time the device failed; the agent's log says why") \
	X(GPU_RECORDS_DROPPED, "gpu_records_dropped", "device records were dropped because a ring was full") \
	X(GPU_RECORDS_UNTIMED, "gpu_records_untimed", "device records had no valid times") \
	X(GPU_RECORDS_DAMAGED, "gpu_records_damaged", "device records were damaged or left unfinished") \
	X(GPU_RECORDS_UNFLUSHED, "gpu_records_unflushed", "device records were still inside CUPTI at the end") \
	X(GPU_NAMES_DROPPED, "gpu_names_dropped", "kernels lack a name because the name table was full") \
	X(CUPTI_GIVEN_UP, "cupti_given_up", "processes get no more device times because another profiler uses CUPTI") \
	X(CUPTI_COLLISIONS, "cupti_collisions", "other profilers met lockstep's CUPTI session; both may lack device records") \
	X(CUPTI_RECORDS_DROPPED, "cupti_records_dropped", "device records were dropped by CUPTI") \
	/* Imports */ \
	X(IMPORT_EVENTS_UNTIMED, "import_events_untimed", "imported events were left out because they have no start or no end") \
	X(IMPORT_EVENTS_SHORTENED, "import_events_shortened", "imported events or values were too long to keep whole") \
	/* Devices */ \
	X(DEVICE_READINGS_MISSED, "device_readings_missed", "device readings were missed because the driver failed or hung") \
	/* Collectives */ \
	X(COLLECTIVES_DROPPED, "collectives_dropped", "collectives were dropped because a ring was full or a probe failed") \
	X(COLLECTIVES_UNNUMBERED, "collectives_unnumbered", "collectives have no sequence number because earlier ones went unseen") \
	X(COLLECTIVE_STACKS_SHED, "collective_stacks_shed", "collectives lack a stack because a ring was nearly full") \
	/* Marks */ \
	X(MARKS_DROPPED, "marks_dropped", "steps or actions were dropped because a ring was full, or too many were open") \
	X(MARKS_SUMMED, "marks_summed", "steps or actions found a ring full: they are counted, but tag no samples and are in no trace") \
	X(MARKS_UNREAD, "marks_unread", "processes ended before their steps and actions could be read") \
	X(MARKS_DAMAGED, "marks_damaged", "steps or actions were damaged or left unfinished") \
	X(ACTION_NAMES_DROPPED, "action_names_dropped", "actions lack a name because the name table was full") \
	X(OPERATORS_DROPPED, "operators_dropped", "operators from torch.profiler could not be sent to the agent") \
	/* Recording and shipping */ \
	X(EVENTS_DROPPED, "events_dropped", "events were dropped for lack of memory") \
	X(AGENT_CRASHES, "agent_crashes", "earlier runs of the agent were killed or crashed, and each lost its open window") \
	X(MESSAGES_DAMAGED, "messages_damaged", "messages were torn or damaged in the spool") \
	X(MESSAGES_REJECTED, "messages_rejected", "messages were refused by Kafka as too large or invalid") \
	X(MESSAGES_DROPPED, "messages_dropped", "messages were dropped because the spool was full")

enum loss {
#define LOSS_ID(id, name, text) LOSS_##id,
	LOSSES(LOSS_ID)
#undef LOSS_ID
	LOSS_COUNT
};
/* clang-format on */

const char *loss__name(enum loss loss);
/* The text for a name, or a general one for a name from a newer agent. */
const char *loss__describe(const char *name);

#endif
