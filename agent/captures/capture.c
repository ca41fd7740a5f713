#include "agent/captures/capture.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "common/utf8.h"

/* Detail is switched on this long before the start, so that it is running by then. */
#define LEAD_NS (2 * CAPTURE_LAG_NS)
#define LISTEN_NS (10 * NS_PER_S)
#define MAX_WARNINGS 32

static uint64_t after(uint64_t time_ns, uint64_t length_ns)
{
	return time_ns > NEVER - length_ns ? NEVER : time_ns + length_ns;
}

static uint64_t before(uint64_t time_ns, uint64_t length_ns)
{
	return time_ns - MIN(time_ns, length_ns);
}

struct capture *capture__new(struct request *request, enum capture_origin origin, uint64_t now_ns,
			     uint64_t offset_ns)
{
	struct capture *c = calloc(1, sizeof(*c));

	if (!c) {
		request__free(request);
		return NULL;
	}
	c->request = request;
	c->origin = origin;
	c->warnings = json_array();
	c->changed = true;
	c->assigned = !request__uses_steps(request) && !request__samples_nodes(request);
	c->deadline_ns = now_ns + request->wait_ns;
	c->sent_ns = before(request->sent_ns, offset_ns);
	c->start_ns = c->end_ns = NEVER;
	c->first_step = NO_STEP;
	if (request->ago_ns)
		c->start_ns = before(c->sent_ns, request->ago_ns);
	else if (request->start_ns)
		c->start_ns = before(request->start_ns, offset_ns);
	return c;
}

void capture__free(struct capture *c)
{
	vector__each(member, &c->members)
		free(member->job);
	vector__free(&c->members);
	vector__free(&c->pauses);
	json_decref(c->warnings);
	request__free(c->request);
	free(c);
}

static bool is(const char *wanted, const char *actual)
{
	return !wanted || (actual && !strcmp(wanted, actual));
}

bool capture__matches(const struct capture *c, const struct candidate *candidate)
{
	const struct request *r = c->request;

	if (c->origin == ORIGIN_PROCESS || (candidate->exited && !r->ago_ns))
		return false;
	return is(r->job, candidate->job) && is(r->process, candidate->name) &&
	       is(r->command, candidate->command) &&
	       is(r->pod_namespace, candidate->pod_namespace) &&
	       request__names_labels(r, candidate->labels) &&
	       request__names_number(r->ranks, candidate->rank) &&
	       request__names_number(r->pids, candidate->pid);
}

bool capture__has_job(const struct capture *c, const char *job)
{
	vector__each(member, &c->members)
		if (!strcmp(member->job, job))
			return true;
	return false;
}

bool capture__is_exclusive(const struct capture *c)
{
	const struct request *r = c->request;

	return r->type == REQUEST_START && !(r->duration_ns && r->duration_ns <= r->ago_ns);
}

struct member *capture__member(const struct capture *c, uint32_t pid)
{
	/* Newest first, as a pid may have been used again. */
	for (size_t i = c->members.count; i--;)
		if (c->members.items[i].pid == pid)
			return &c->members.items[i];
	return NULL;
}

struct member *capture__add(struct capture *c, const struct candidate *candidate)
{
	struct member member = { .pid = candidate->pid,
				 .job = strdup(candidate->job ? candidate->job : ""),
				 .rank = candidate->rank,
				 .helper = candidate->helper,
				 .uses_gpu = candidate->uses_gpu,
				 .exited = candidate->exited,
				 .step = candidate->step,
				 .start_ns = NEVER,
				 .end_ns = NEVER };

	member.leads = request__uses_steps(c->request) && member.step != NO_STEP && !c->planned;
	if (!member.job || vector__push(&c->members, member)) {
		free(member.job);
		return NULL;
	}
	return &c->members.items[c->members.count - 1];
}

void member__set_job(struct member *member, const char *job)
{
	char *copy = job && strcmp(job, member->job) != 0 ? strdup(job) : NULL;

	if (!copy)
		return;
	free(member->job);
	member->job = copy;
	member->moved = true;
}

void capture__remove(struct capture *c, struct member *member)
{
	struct member *end = c->members.items + --c->members.count;

	free(member->job);
	memmove(member, member + 1, (size_t)(end - member) * sizeof(*member));
}

void capture__warn(struct capture *c, const char *format, ...)
{
	char text[REQUEST_ERROR_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	utf8__make_printable(text);
	for (size_t i = 0; i < json_array_size(c->warnings); i++)
		if (!strcmp(json_string_value(json_array_get(c->warnings, i)), text))
			return;
	if (json_array_size(c->warnings) < MAX_WARNINGS)
		json_array_append_new(c->warnings, json_string(text));
	c->changed = true;
}

void capture__reject(struct capture *c, enum capture_state state, const char *code,
		     const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(c->reason, sizeof(c->reason), format, args);
	va_end(args);
	utf8__make_printable(c->reason);
	c->state = state;
	c->code = code;
	c->changed = true;
}

static void follow_leaders(struct capture *c)
{
	uint64_t end_ns = 0;

	vector__each(m, &c->members) {
		if (m->leads) {
			c->start_ns = MIN(c->start_ns, m->start_ns);
			end_ns = MAX(end_ns, m->end_ns);
		}
	}
	c->end_ns = c->closed ? MIN(c->end_ns, end_ns) : end_ns;
}

void capture__step(struct capture *c, struct member *m, int64_t step, struct span time)
{
	const struct request *r = c->request;

	if (step + 1 > m->step) {
		m->step = step + 1;
		m->step_ns = time.end_ns - time.start_ns;
	}
	if (!request__uses_steps(r))
		return;
	/* A rank that takes its first step late still has its own bounds, if it is in time. */
	if (!c->planned || step < c->first_step)
		m->leads = true;
	if (!m->leads || !c->assigned || !c->planned || m->end_ns <= time.start_ns)
		return;
	if (m->start_ns == NEVER && step + 1 >= c->first_step) {
		m->start_ns = step < c->first_step ? time.end_ns : time.start_ns;
		if (step > c->first_step)
			capture__warn(c, "rank %d was past step %" PRId64 "; it begins at %" PRId64,
				      m->rank, c->first_step, step);
		if (r->duration_ns)
			m->end_ns = MIN(m->end_ns, m->start_ns + r->duration_ns);
	}
	if (r->steps && step >= c->first_step + r->steps - 1)
		m->end_ns = MIN(m->end_ns, time.end_ns);
	follow_leaders(c);
}

void capture__assign(struct capture *c, int64_t first_step, uint64_t now_ns)
{
	if (c->assigned)
		return;
	c->assigned = c->changed = true;
	if (first_step != NO_STEP)
		c->first_step = first_step;
	c->deadline_ns = MAX(c->deadline_ns, now_ns);
}

bool capture__is_paused(const struct capture *c)
{
	return c->pauses.count && c->pauses.items[c->pauses.count - 1].end_ns == NEVER;
}

void capture__pause(struct capture *c, bool paused, uint64_t now_ns)
{
	if (paused == capture__is_paused(c))
		return;
	if (!paused)
		c->pauses.items[c->pauses.count - 1].end_ns = now_ns;
	else if (vector__push(&c->pauses, (struct span){ now_ns, NEVER }))
		capture__warn(c, "it could not be paused: out of memory");
	c->changed = true;
}

void capture__close(struct capture *c, uint64_t end_ns, const char *why)
{
	if (c->closed || c->end_ns <= end_ns)
		return;
	c->closed = c->changed = true;
	c->end_ns = end_ns;
	if (why)
		capture__warn(c, "it ended early: %s", why);
	if (request__uses_steps(c->request))
		capture__assign(c, NO_STEP, end_ns);
}

static int64_t latest_step(const struct capture *c)
{
	int64_t step = NO_STEP;

	vector__each(m, &c->members)
		if (m->leads)
			step = MAX(step, m->step);
	return step;
}

/* A GPU job that has shown no steps may still have them in its launches, once those are traced. */
static bool may_find_steps(const struct capture *c, uint64_t now_ns)
{
	if (!request__uses_steps(c->request) || request__samples_nodes(c->request) ||
	    json_object_get(c->request->json, "wait") || now_ns >= c->deadline_ns + LISTEN_NS)
		return false;
	vector__each(m, &c->members)
		if (m->uses_gpu && !m->exited)
			return true;
	return false;
}

/* Waits for the targets, then fixes this node's own idea of the first step. */
static void plan(struct capture *c, uint64_t now_ns)
{
	bool uses_steps = request__uses_steps(c->request);

	if ((c->members.count && (!uses_steps || latest_step(c) != NO_STEP)) ||
	    c->origin == ORIGIN_AGENT) {
		c->planned = c->changed = true;
		c->deadline_ns = MAX(c->deadline_ns, now_ns) + REQUEST_ASSIGN_NS;
		if (uses_steps && c->first_step == NO_STEP)
			c->first_step = request__first_step(c->request, latest_step(c));
	} else if ((now_ns < c->deadline_ns || may_find_steps(c, now_ns)) && !c->closed) {
		vector__each(m, &c->members)
			m->listens = m->uses_gpu && !request__samples_nodes(c->request);
	} else if (c->members.count) {
		capture__reject(c, CAPTURE_REFUSED, STATUS_NO_STEPS,
				"the job has no steps: call lockstep.step() in its loop, ask for a "
				"duration, or give it longer to find them in its launches "
				"(--wait-for-target 60s)");
	} else {
		capture__reject(c, CAPTURE_REFUSED, STATUS_NO_MATCH,
				"no process in the agent's scope matches the request");
	}
}

static void await_assignment(struct capture *c, uint64_t now_ns)
{
	if (now_ns < c->deadline_ns)
		return;
	if (request__samples_nodes(c->request)) {
		capture__reject(c, CAPTURE_FAILED, STATUS_NOT_ASSIGNED,
				"no collector chose the nodes of the sample; is one running?");
		return;
	}
	capture__warn(c, "no collector chose the first step, so other nodes may have other steps");
	capture__assign(c, NO_STEP, now_ns);
}

static void set_bounds(struct capture *c, uint64_t now_ns)
{
	const struct request *r = c->request;

	if (request__uses_steps(r) || c->origin == ORIGIN_PROCESS) {
		follow_leaders(c);
		if (c->start_ns == NEVER && now_ns >= c->deadline_ns + REQUEST_MAX_DURATION_NS)
			capture__close(c, now_ns, "its first step did not come within an hour");
	} else {
		if (c->start_ns == NEVER)
			c->start_ns = now_ns + r->warmup_ns;
		if (r->type == REQUEST_STACKS)
			c->end_ns = c->start_ns + 1;
		else if (r->duration_ns)
			c->end_ns = MIN(c->end_ns, c->start_ns + r->duration_ns);
	}
	if (c->origin == ORIGIN_AGENT)
		return;
	if (now_ns >= after(c->start_ns, r->max_duration_ns))
		capture__close(c, c->start_ns + r->max_duration_ns, "it reached max_duration");
	if (c->bytes >= r->max_size_bytes)
		capture__close(c, now_ns, "it reached max_size");
}

static bool is_warming_up(const struct capture *c, uint64_t now_ns)
{
	const struct request *r = c->request;

	if (request__uses_steps(r))
		return r->warmup_steps && latest_step(c) >= c->first_step - r->warmup_steps;
	return r->warmup_ns && after(now_ns, r->warmup_ns) >= c->start_ns;
}

void capture__advance(struct capture *c, uint64_t now_ns)
{
	enum capture_state state = c->state;

	if (!c->planned)
		plan(c, now_ns);
	if (c->planned && !c->assigned)
		await_assignment(c, now_ns);
	if (!c->planned || capture_state__is_final(c->state))
		return;
	if (c->assigned)
		set_bounds(c, now_ns);
	if (c->end_ns != NEVER && c->end_ns <= c->start_ns) {
		capture__reject(
			c, CAPTURE_FAILED, STATUS_NOT_STARTED, "%s",
			"it was stopped, or its processes ended, before it began to record");
		return;
	}
	if (c->assigned && now_ns >= c->start_ns)
		state = CAPTURE_RECORDING;
	else if (c->assigned && is_warming_up(c, now_ns))
		state = CAPTURE_WARMING_UP;
	c->changed |= state != c->state;
	c->state = state;
}

struct span capture__span(const struct capture *c, const struct member *m)
{
	struct span span = { c->start_ns, c->end_ns };

	if (c->origin != ORIGIN_AGENT)
		span.end_ns = MIN(span.end_ns, after(c->start_ns, c->request->max_duration_ns));
	if (m->leads)
		span = (struct span){ m->start_ns, MIN(m->end_ns, span.end_ns) };
	return span;
}

uint64_t capture__end_of(const struct capture *c, uint32_t pid)
{
	const struct member *m = capture__member(c, pid);

	return m ? capture__span(c, m).end_ns : c->end_ns;
}

static bool first_step_is_near(const struct capture *c)
{
	vector__each(m, &c->members) {
		int64_t steps_left = c->first_step - m->step;

		if (m->leads && (steps_left <= MAX(c->request->warmup_steps, 1) ||
				 (m->step_ns && (uint64_t)steps_left <= LEAD_NS / m->step_ns + 1)))
			return true;
	}
	return false;
}

bool capture__wants(const struct capture *c, const struct member *m, uint64_t now_ns)
{
	struct span span = capture__span(c, m);

	if (capture_state__is_final(c->state) || !capture__is_exclusive(c) || m->exited ||
	    capture__is_paused(c) || now_ns >= span.end_ns)
		return false;
	if (m->listens)
		return true;
	if (!c->planned || (!c->assigned && request__samples_nodes(c->request)))
		return false;
	if (request__uses_steps(c->request))
		return first_step_is_near(c);
	return now_ns + MAX(c->request->warmup_ns, LEAD_NS) >= span.start_ns;
}

enum verdict capture__judge(const struct capture *c, const struct member *m, struct span event,
			    uint64_t horizon_ns)
{
	struct span span = capture__span(c, m);
	bool by_steps = request__uses_steps(c->request);

	if ((by_steps && !c->assigned) ||
	    ((by_steps || c->origin == ORIGIN_PROCESS) && event.end_ns > horizon_ns))
		return horizon_ns == NEVER ? VERDICT_DROP : VERDICT_LATER;
	if (event.start_ns >= span.end_ns ||
	    (event.start_ns < span.start_ns && event.end_ns <= span.start_ns))
		return VERDICT_DROP;
	vector__each(pause, &c->pauses)
		if (event.start_ns >= pause->start_ns && event.end_ns < pause->end_ns)
			return VERDICT_DROP;
	return VERDICT_KEEP;
}
