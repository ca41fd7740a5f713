#include "agent/captures/machine.h"

#include <errno.h>
#include <string.h>
#include <utlist.h>

#include "agent/captures/claims.h"
#include "agent/captures/report.h"

#define TURN_NS (50 * NS_PER_MS)
/* Ranks that stop within this time of each other are finished together. */
#define TOGETHER_NS (2 * NS_PER_S)
#define MAX_CAPTURES 64
#define MAX_REMEMBERED 256

struct machine {
	const char *node;
	const struct machine_ops *ops;
	void *context;
	uint64_t now_ns, offset_ns;
	uint64_t born_ns; /* Unix time */
	uint64_t next_turn_ns;
	struct capture *captures;
	json_t *memory; /* id -> the last status of a capture that has begun or is over */
};

struct machine *machine__new(const char *node, const struct machine_ops *ops, void *context,
			     uint64_t now_ns, uint64_t offset_ns)
{
	struct machine *m = calloc(1, sizeof(*m));

	if (!m)
		return NULL;
	*m = (struct machine){ .node = node, .ops = ops, .context = context };
	m->born_ns = now_ns + offset_ns;
	machine__set_time(m, now_ns, offset_ns);
	m->memory = json_object();
	if (!m->memory) {
		free(m);
		return NULL;
	}
	return m;
}

static void remove_capture(struct machine *m, struct capture *c)
{
	LL_DELETE(m->captures, c);
	m->ops->release(m->context, c);
	capture__free(c);
}

void machine__free(struct machine *m)
{
	if (!m)
		return;
	while (m->captures)
		remove_capture(m, m->captures);
	json_decref(m->memory);
	free(m);
}

void machine__set_time(struct machine *m, uint64_t now_ns, uint64_t offset_ns)
{
	m->now_ns = now_ns;
	m->offset_ns = offset_ns;
}

struct capture *machine__captures(const struct machine *m)
{
	return m->captures;
}

static void report(struct machine *m, json_t *status)
{
	if (status)
		m->ops->report(m->context, status);
	json_decref(status);
}

static void remember(struct machine *m, const char *id, json_t *status)
{
	json_object_del(m->memory, id);
	if (json_object_size(m->memory) >= MAX_REMEMBERED)
		json_object_del(m->memory, json_object_iter_key(json_object_iter(m->memory)));
	json_object_set(m->memory, id, status);
	m->ops->remember(m->context, m->memory);
}

void machine__recall(struct machine *m, const json_t *memory)
{
	const char *id;
	json_t *status;

	json_object_foreach((json_t *)memory, id, status) {
		int state =
			capture_state__parse(json_string_value(json_object_get(status, "state")));

		if (state < 0)
			continue;
		if (!capture_state__is_final(state)) {
			json_object_update_new(
				status, json_pack("{s:s, s:s, s:s}", "state",
						  capture_state__name(CAPTURE_FAILED), "code",
						  STATUS_AGENT, "reason",
						  "the agent died during the capture; what it had "
						  "sent is kept"));
			report(m, json_incref(status));
		}
		json_object_set(m->memory, id, status);
	}
	if (json_object_size(m->memory))
		m->ops->remember(m->context, m->memory);
}

static struct capture *find(const struct machine *m, const char *id)
{
	struct capture *c = m->captures;

	while (c && strcmp(c->request->id, id) != 0)
		c = c->next;
	return c;
}

/* Whether it has its targets, and this node has not been or may not yet be left out of a sample. */
static bool runs_here(const struct capture *c)
{
	return c->planned && !capture_state__is_final(c->state) &&
	       (c->assigned || !request__samples_nodes(c->request));
}

/* A request that is refused after all must not have cost anyone their capture. */
static void advance(struct machine *m, struct capture *c)
{
	if (!capture_state__is_final(c->state))
		capture__advance(c, m->now_ns);
	if (!c->request->preempt || c->has_preempted || !runs_here(c))
		return;
	c->has_preempted = true;
	vector__each(member, &c->members)
		if (claims__holds(c, member->pid, m->now_ns))
			claims__preempt(m->captures, c, member->pid, m->now_ns);
}

static void recruit(struct machine *m, struct capture *c, const struct candidate *process)
{
	if (claims__recruit(m->captures, c, process, m->now_ns))
		m->next_turn_ns = 0;
}

static void recruit_all(struct machine *m, struct capture *c)
{
	struct candidate process;
	void *cursor = NULL;

	while (m->ops->next_candidate(m->context, &cursor, &process))
		recruit(m, c, &process);
}

static void switch_detail(struct machine *m, struct capture *c)
{
	vector__each(member, &c->members) {
		if (member->collecting != capture__wants(c, member, m->now_ns)) {
			member->collecting = !member->collecting;
			m->ops->collect(m->context, c, member);
		}
	}
}

void machine__consider(struct machine *m, const struct candidate *process)
{
	for (struct capture *c = m->captures; c; c = c->next) {
		recruit(m, c, process);
		/* The first launch of a process must not wait for the next turn. */
		if (c->origin == ORIGIN_AGENT)
			switch_detail(m, c);
	}
}

static bool has_live_member(const struct capture *c)
{
	vector__each(member, &c->members)
		if (!member->exited)
			return true;
	return false;
}

void machine__exit(struct machine *m, uint32_t pid)
{
	for (struct capture *c = m->captures; c; c = c->next) {
		struct member *member = capture__member(c, pid);

		if (!member || member->exited)
			continue;
		member->exited = true;
		if (member->leads && member->end_ns > m->now_ns) {
			member->end_ns = m->now_ns;
			capture__warn(c, "process %u ended before the capture did", pid);
		}
		switch_detail(m, c);
		if (c->origin == ORIGIN_AGENT)
			capture__remove(c, member);
		else if (c->planned && !has_live_member(c))
			capture__close(c, m->now_ns, "its processes ended");
	}
}

static struct capture *add_capture(struct machine *m, struct request *r, enum capture_origin origin)
{
	struct capture *c = capture__new(r, origin, m->now_ns, m->offset_ns), *other;
	int count;

	if (!c)
		return NULL;
	LL_COUNT(m->captures, other, count);
	if (count >= MAX_CAPTURES)
		capture__reject(c, CAPTURE_REFUSED, STATUS_BUSY,
				"%d captures are already open on this node", count);
	LL_APPEND(m->captures, c);
	m->next_turn_ns = 0;
	return c;
}

static void start(struct machine *m, struct request *r)
{
	bool replayed = r->sent_ns < m->born_ns, expired = r->expires_ns < m->now_ns + m->offset_ns;
	json_t *result = json_object_get(m->memory, r->id);
	struct capture *c = find(m, r->id);

	if (c || result || (replayed && expired) || !request__names_node(r, m->node)) {
		if (c)
			c->changed = true;
		else if (!replayed)
			report(m, json_incref(result));
		request__free(r);
		return;
	}
	c = add_capture(m, r, ORIGIN_REQUEST);
	if (!c)
		return;
	if (expired)
		capture__reject(c, CAPTURE_REFUSED, STATUS_EXPIRED,
				"it expired before it arrived; check this node's clock");
	recruit_all(m, c);
	advance(m, c);
}

static void assign(struct machine *m, const struct request *r)
{
	struct capture *c = find(m, r->id);

	if (!c || c->assigned || capture_state__is_final(c->state))
		return;
	if (request__names_node(r, m->node))
		capture__assign(c, r->start_step, m->now_ns);
	else
		capture__reject(c, CAPTURE_REFUSED, STATUS_NOT_CHOSEN,
				"this node is not in the sample");
}

static bool is_of_job(const struct capture *c, const char *job)
{
	return capture__has_job(c, job) || (c->request->job && !strcmp(c->request->job, job));
}

/* A stop, pause or resume. It never expires, so that a replayed start is followed by its stop. */
static void steer(struct machine *m, const struct request *r)
{
	bool replayed = r->sent_ns < m->born_ns;
	bool known = r->id && (find(m, r->id) || json_object_get(m->memory, r->id));
	char reason[REQUEST_ERROR_BYTES];

	for (struct capture *c = m->captures; c; c = c->next) {
		if (capture_state__is_final(c->state) || (r->job && !is_of_job(c, r->job)) ||
		    (replayed && c->request->sent_ns > r->sent_ns))
			continue;
		if (r->id && strcmp(r->id, c->request->id) != 0) {
			if (known || replayed)
				continue;
			snprintf(reason, sizeof(reason),
				 "a %s for %s was ignored: the capture here is %s",
				 json_string_value(json_object_get(r->json, "type")), r->id,
				 c->request->id);
			report(m, report__ignored(r->id, reason));
			capture__warn(c, "%s", reason);
		} else if (r->type == REQUEST_STOP) {
			capture__close(c, m->now_ns,
				       c->request->until_stopped ? NULL : "it was stopped");
		} else {
			capture__pause(c, r->type == REQUEST_PAUSE, m->now_ns);
		}
	}
}

static void set_mode(struct machine *m, const struct request *r)
{
	json_t *answer = m->ops->set_mode(m->context, r);

	if (r->sent_ns >= m->born_ns)
		report(m, answer);
	else
		json_decref(answer);
}

void machine__receive(struct machine *m, const void *text, size_t bytes, uint64_t sent_ns)
{
	struct request_error error;
	struct request *r = request__parse(text, bytes, sent_ns, &error);

	m->next_turn_ns = 0;
	if (!r) {
		/* Its id must not speak for a capture that exists. */
		bool taken = find(m, error.id) || json_object_get(m->memory, error.id);

		if (sent_ns >= m->born_ns)
			report(m, report__invalid(taken ? "" : error.id, error.text));
	} else if (r->type == REQUEST_START || r->type == REQUEST_STACKS) {
		start(m, r);
	} else {
		if (r->type == REQUEST_ASSIGN)
			assign(m, r);
		else if (request__names_node(r, m->node) && r->type == REQUEST_MODE)
			set_mode(m, r);
		else if (request__names_node(r, m->node))
			steer(m, r);
		request__free(r);
	}
}

int machine__capture_all(struct machine *m, const char *id)
{
	json_t *json = json_pack("{s:i, s:s, s:[s], s:b}", "version", REQUEST_VERSION, "id", id,
				 "nodes", m->node, "until_stopped", true);
	struct request_error error;
	struct request *r = request__from_json(json, m->now_ns + m->offset_ns, &error);
	struct capture *c = r ? add_capture(m, r, ORIGIN_AGENT) : NULL;

	json_decref(json);
	if (!c)
		return -ENOMEM;
	recruit_all(m, c);
	machine__tick(m);
	return 0;
}

/* An id that this node has finished goes on from its last chunk. */
static struct capture *open_for_process(struct machine *m, struct request *r)
{
	const json_t *earlier = json_object_get(m->memory, r->id);
	struct capture *c = find(m, r->id);

	if (c) {
		request__free(r);
		return c->origin == ORIGIN_PROCESS ? c : NULL;
	}
	c = add_capture(m, r, ORIGIN_PROCESS);
	if (c)
		c->chunks = (uint64_t)json_integer_value(json_object_get(earlier, "chunks"));
	return c;
}

/* Ranks may join one after another, but a rank that comes twice is of a job that runs again. */
static bool has_had_rank(const struct machine *m, const struct capture *c,
			 const struct candidate *process)
{
	const json_t *earlier = json_object_get(m->memory, c->request->id), *other;
	size_t i;

	if (process->helper || (process->rank < 0 && c->members.count))
		return false;
	json_array_foreach(json_object_get(earlier, "processes"), i, other) {
		const json_t *rank = json_object_get(other, "rank");

		if ((rank ? json_integer_value(rank) : -1) == process->rank &&
		    json_integer_value(json_object_get(other, "pid")) != process->pid)
			return true;
	}
	return false;
}

void machine__enter(struct machine *m, struct request *r, const struct candidate *process,
		    uint64_t time_ns)
{
	struct capture *c = open_for_process(m, r);
	struct member *member;

	if (!c || capture_state__is_final(c->state))
		return;
	claims__preempt(m->captures, c, process->pid, time_ns);
	member = capture__member(c, process->pid);
	if (!member || member->exited) {
		if (has_had_rank(m, c, process))
			capture__warn(c,
				      "an earlier process used the same run_id in this job, so the "
				      "trace has both; give each run its own job name or run_id");
		member = claims__add_member(c, process);
	}
	if (!member)
		return;
	member->leads = true;
	member->handed_over = false;
	member->start_ns = MIN(member->start_ns, time_ns);
	member->end_ns = c->end_ns = NEVER;
	c->closed = false;
	c->changed = true;
	m->next_turn_ns = 0;
}

void machine__leave(struct machine *m, const char *id, uint32_t pid, uint64_t time_ns)
{
	struct capture *c = find(m, id);
	struct member *member = c && c->origin == ORIGIN_PROCESS ? capture__member(c, pid) : NULL;

	if (member)
		member->end_ns = MIN(member->end_ns, MAX(time_ns, member->start_ns + 1));
	m->next_turn_ns = 0;
}

/* A process waits for its trace, and must not have to wait for the ranks beside it. */
static void hand_over_early(struct machine *m, struct capture *c)
{
	vector__each(member, &c->members) {
		uint64_t over_ns = m->now_ns - MIN(m->now_ns, member->end_ns);

		if (member->handed_over || over_ns < TOGETHER_NS ||
		    !m->ops->hand_over(m->context, c, member,
				       over_ns >= request__settle_ns(c->request)))
			continue;
		member->handed_over = c->changed = true;
		member->chunks = c->chunks;
	}
}

static void take_turn(struct machine *m, struct capture *c, bool stopping)
{
	const struct request *r = c->request;

	if (!c->planned || r->process || r->command)
		recruit_all(m, c);
	advance(m, c);
	if (runs_here(c))
		m->ops->record(m->context, c);
	/* Recording may have brought the step that starts or ends it. */
	advance(m, c);
	switch_detail(m, c);
	if (c->state == CAPTURE_RECORDING && c->end_ns == NEVER && c->origin == ORIGIN_PROCESS)
		hand_over_early(m, c);
	if (c->state != CAPTURE_RECORDING || c->end_ns == NEVER)
		return;
	if ((stopping || r->type == REQUEST_STACKS || m->now_ns >= c->end_ns + CAPTURE_LAG_NS) &&
	    m->ops->finish(m->context, c,
			   stopping || m->now_ns >= c->end_ns + request__settle_ns(r))) {
		if (!capture_state__is_final(c->state))
			c->state = CAPTURE_DONE;
		c->changed = true;
		switch_detail(m, c);
	}
}

static void publish(struct machine *m, struct capture *c)
{
	json_t *status = c->changed ? report__capture(c, m->offset_ns) : NULL;

	if (status && c->state >= CAPTURE_RECORDING)
		remember(m, c->request->id, status);
	report(m, status);
	c->changed = false;
	if (capture_state__is_final(c->state))
		remove_capture(m, c);
}

uint64_t machine__tick(struct machine *m)
{
	struct capture *c, *next;

	if (m->now_ns >= m->next_turn_ns) {
		LL_FOREACH_SAFE(m->captures, c, next) {
			take_turn(m, c, false);
			publish(m, c);
		}
		m->next_turn_ns = m->now_ns + TURN_NS;
	}
	return m->captures ? m->next_turn_ns : NEVER;
}

void machine__shut_down(struct machine *m)
{
	struct capture *c, *next;

	m->next_turn_ns = 0;
	machine__tick(m);
	LL_FOREACH_SAFE(m->captures, c, next) {
		if (c->state != CAPTURE_RECORDING) {
			remove_capture(m, c);
			continue;
		}
		capture__close(c, m->now_ns,
			       c->origin == ORIGIN_AGENT ? NULL : "the agent stopped");
		take_turn(m, c, true);
		publish(m, c);
	}
}
