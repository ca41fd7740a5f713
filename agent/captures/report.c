#include "agent/captures/report.h"

static void list_members(const struct capture *c, bool ranks, json_t *list)
{
	vector__each(m, &c->members) {
		if ((m->rank >= 0 && !m->helper) != ranks ||
		    json_array_size(list) >= STATUS_MAX_PROCESSES)
			continue;
		json_array_append_new(
			list,
			json_pack("{s:I, s:s, s:o*, s:o*, s:o*}", "pid", (json_int_t)m->pid, "job",
				  m->job, "rank", ranks ? json_integer(m->rank) : NULL, "step",
				  m->step != NO_STEP ? json_integer(m->step) : NULL, "chunks",
				  m->handed_over ? json_integer((json_int_t)m->chunks) : NULL));
	}
}

static json_t *time_or_null(uint64_t time_ns, uint64_t offset_ns)
{
	return time_ns == NEVER ? NULL : request__time(time_ns + offset_ns);
}

json_t *report__capture(const struct capture *c, uint64_t offset_ns)
{
	bool waits = !capture_state__is_final(c->state) && !(c->planned && c->assigned);
	json_t *processes = json_array();
	bool uses_gpu = false;

	list_members(c, true, processes);
	list_members(c, false, processes);
	vector__each(m, &c->members)
		uses_gpu |= m->uses_gpu;
	return json_pack(
		"{s:s, s:s, s:s, s:s, s:s*, s:s*, s:s*, s:b, s:b, s:o, s:o*, s:o*, s:o*, s:I, s:I, "
		"s:I, s:o, s:O}",
		"type", "capture", "id", c->request->id, "state", capture_state__name(c->state),
		"origin", (const char *[]){ "request", "process", "agent" }[c->origin], "code",
		c->code, "reason", c->code ? c->reason : NULL, "waiting_for",
		waits ? (c->planned ? "assign" : "targets") : NULL, "paused", capture__is_paused(c),
		"gpu", uses_gpu, "processes", processes, "start",
		time_or_null(c->start_ns, offset_ns), "end", time_or_null(c->end_ns, offset_ns),
		"first_step", c->first_step != NO_STEP ? json_integer(c->first_step) : NULL,
		"events", (json_int_t)c->events, "chunks", (json_int_t)c->chunks, "bytes",
		(json_int_t)c->bytes, "warnings", json_deep_copy(c->warnings), "request",
		c->request->json);
}

json_t *report__invalid(const char *id, const char *reason)
{
	return json_pack("{s:s, s:s, s:s, s:s, s:s}", "type", "capture", "id", id, "state",
			 capture_state__name(CAPTURE_REFUSED), "code", STATUS_INVALID, "reason",
			 reason);
}

json_t *report__ignored(const char *id, const char *reason)
{
	return json_pack("{s:s, s:s*, s:s}", "type", "ignored", "id", id, "reason", reason);
}
