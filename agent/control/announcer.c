#include "agent/control/announcer.h"

#include <inttypes.h>
#include <string.h>

#include "common/version.h"

/* A node-wide agent sees a job in every service. Those with ranks are always listed. */
#define MAX_JOBS_WITHOUT_RANKS 256

void announcer__send(struct announcer *a, const json_t *status)
{
	json_t *message =
		json_pack("{s:i, s:s, s:o, s:I, s:o}", "version", STATUS_VERSION, "node", a->node,
			  "agent_run", json_sprintf("%016" PRIx64, a->agent_run), "serial",
			  (json_int_t)++a->serial, "time", request__time(clock__unix_ns()));
	char *text = json_object_update(message, (json_t *)status)
			     ? NULL
			     : json_dumps(message, JSON_COMPACT);

	if (text)
		a->sink(a->sink_context, TOPIC_STATUS, a->node, text, strlen(text));
	free(text);
	json_decref(message);
}

static void list_process(json_t *jobs, const struct candidate *process)
{
	bool is_rank = process->rank >= 0 && !process->helper;
	json_t *ranks = json_object_get(jobs, process->job);

	if (!ranks && (is_rank || json_object_size(jobs) < MAX_JOBS_WITHOUT_RANKS) &&
	    !json_object_set_new(jobs, process->job, json_array()))
		ranks = json_object_get(jobs, process->job);
	if (is_rank)
		json_array_append_new(ranks, json_integer(process->rank));
}

void announcer__beat(struct announcer *a, const struct roster *roster, bool leaving)
{
	json_t *jobs = json_object(), *beat;
	bool gpu = roster__node_has_gpu(roster);
	struct candidate process;
	void *cursor = NULL;

	while (roster__next(roster, &cursor, &process)) {
		gpu |= process.uses_gpu;
		if (!process.exited && process.job)
			list_process(jobs, &process);
	}
	beat = json_pack("{s:s, s:s, s:b, s:b, s:o, s:{s:b, s:b, s:b, s:b}}", "type", "heartbeat",
			 "release", LOCKSTEP_VERSION, "gpu", gpu, "leaving", leaving, "jobs", jobs,
			 "abilities", "offcpu", a->abilities.offcpu, "launch_windows",
			 a->abilities.launch_windows, "fast_probes", a->abilities.fast_probes,
			 "nvml", a->abilities.nvml);
	announcer__send(a, beat);
	json_decref(beat);
}
