#include "agent/captures/session.h"

#include <string.h>

/* 36 MB: a second of launches and kernels at the highest rates that jobs reach. */
#define MAX_WAITING 262144
#define FLUSH_NS (2 * NS_PER_S)
/* The step in progress may have begun this long before the request. */
#define LOOK_BACK_NS (2 * NS_PER_S)

struct session {
	struct capture *capture;
	struct pool *pool;
	struct outbox *outbox;
	struct recording *recording; /* from the first event that is kept */
	VECTOR(struct event) waiting;
	VECTOR(const struct thread *) voices; /* a process of each job, for the capture's remarks */
	struct tally losses;                  /* of no one job, or from before the recording */
	struct member anyone;
	uint64_t turn_ns, horizon_ns, own_rate_ns, flush_ns;
	bool launch_waits; /* one that came before the event in hand is undecided */
};

struct session *session__new(struct capture *capture, struct pool *pool, struct outbox *outbox)
{
	struct session *s = calloc(1, sizeof(*s));

	if (s)
		*s = (struct session){ .capture = capture,
				       .pool = pool,
				       .outbox = outbox,
				       .anyone.caught_up = true,
				       .own_rate_ns = NEVER };
	return s;
}

void session__free(struct session *s)
{
	if (!s)
		return;
	vector__each(event, &s->waiting)
		event__drop(event);
	vector__free(&s->waiting);
	vector__each(voice, &s->voices)
		pool__drop(*voice);
	vector__free(&s->voices);
	recording__free(s->recording);
	free(s);
}

void session__use_own_rate(struct session *s, uint64_t since_ns)
{
	s->own_rate_ns = MIN(s->own_rate_ns, since_ns);
}

static bool has_job(const struct capture *c, const char *job)
{
	return capture__has_job(c, job) || c->origin == ORIGIN_AGENT;
}

void session__lose(struct session *s, const char *job, enum loss loss, uint64_t count)
{
	if (s->capture->state != CAPTURE_RECORDING || (job && !has_job(s->capture, job)))
		return;
	if (s->recording)
		recording__lose(s->recording, job, loss, count);
	else
		tally__add(&s->losses, loss, count);
}

static bool open_recording(struct session *s)
{
	const struct capture *c = s->capture;

	if (!s->recording)
		s->recording = recording__new(s->pool, s->outbox, c->request->id, c->start_ns,
					      (uint32_t)c->chunks);
	return s->recording;
}

void session__add_process(struct session *s, const struct subject *subject)
{
	const struct thread *whole;

	vector__each(voice, &s->voices)
		if ((*voice)->subject->job == subject->job)
			return;
	whole = pool__thread(s->pool, subject, 0, NULL);
	if (whole && !vector__push(&s->voices, whole))
		pool__hold(whole);
}

static void keep(struct session *s, const struct event *event)
{
	if (!open_recording(s)) {
		tally__add(&s->losses, LOSS_EVENTS_DROPPED, 1);
		return;
	}
	session__add_process(s, event->thread->subject);
	recording__add(s->recording, event);
}

static bool is_device_work(const struct event *event)
{
	return event->kind == WIRE__KIND__KIND_KERNEL || event->kind == WIRE__KIND__KIND_COPY ||
	       event->kind == WIRE__KIND__KIND_MEMSET || event->kind == WIRE__KIND__KIND_TRANSFER;
}

static bool is_wait(const struct event *event)
{
	return event->kind == WIRE__KIND__KIND_BLOCKED || event->kind == WIRE__KIND__KIND_RUNNABLE;
}

static bool is_asked_for(const struct session *s, const struct event *event)
{
	const struct subject *subject = event->thread->subject;
	const struct request *r = s->capture->request;

	/* A member may have become part of another job by exec. */
	if (r->job && (!subject->job || strcmp(r->job, subject->job) != 0))
		return false;
	if (r->type == REQUEST_STACKS || event->kind == WIRE__KIND__KIND_THREAD)
		return r->type == REQUEST_STACKS && event->kind == WIRE__KIND__KIND_THREAD;
	if (event->kind == WIRE__KIND__KIND_SAMPLE)
		return r->cpu && (event->start_ns >= s->own_rate_ns) ==
					 !!(event->flags & EVENT_TIMELINE_ONLY);
	if (event->kind == WIRE__KIND__KIND_LAUNCH || event->kind == WIRE__KIND__KIND_SYNC ||
	    event->kind == WIRE__KIND__KIND_GPU_WINDOW)
		return r->launches || r->device;
	if (event->kind >= WIRE__KIND__KIND_DEVICE_SYNC &&
	    event->kind <= WIRE__KIND__KIND_DEVICE_PROPERTIES)
		return r->device;
	return is_wait(event) ? r->offcpu : !is_device_work(event) || r->device;
}

static struct span span_of(const struct event *event)
{
	/* A sample's duration is its weight, not a stretch of time. */
	bool instant =
		event->kind == WIRE__KIND__KIND_SAMPLE || event->kind == WIRE__KIND__KIND_LAUNCH;

	return (struct span){ event->start_ns,
			      event->start_ns + (instant ? 0 : event->duration_ns) };
}

/* Correlation ids count up and wrap at 32 bits. */
static bool was_launched_inside(const struct member *m, const struct event *event)
{
	return m->first_launch && event->correlation &&
	       (uint32_t)(event->correlation - m->first_launch) <=
		       (uint32_t)(m->last_launch - m->first_launch);
}

static void note_launch(struct member *m, uint64_t correlation)
{
	if (!m->first_launch)
		m->first_launch = m->last_launch = correlation;
	if ((int32_t)(correlation - m->first_launch) < 0)
		m->first_launch = correlation;
	if ((int32_t)(correlation - m->last_launch) > 0)
		m->last_launch = correlation;
}

/* Records the event or drops it. Returns false if it has to wait. */
static bool decide(struct session *s, struct member *m, const struct event *event)
{
	struct span time = span_of(event), bounds = capture__span(s->capture, m);
	enum verdict verdict = capture__judge(s->capture, m, time, s->horizon_ns);
	struct event clipped = *event;

	if (verdict == VERDICT_LATER) {
		s->launch_waits |= event->kind == WIRE__KIND__KIND_LAUNCH;
		return false;
	}
	/* The device runs behind the host, and its clock can be off in either direction. */
	if (verdict == VERDICT_DROP) {
		if (!is_device_work(event) ||
		    (time.end_ns > bounds.start_ns && time.start_ns < bounds.end_ns))
			return true;
		if (!was_launched_inside(m, event))
			return !s->launch_waits;
	}
	if (event->kind == WIRE__KIND__KIND_LAUNCH && event->correlation)
		note_launch(m, event->correlation);
	m->timed_launches +=
		event->kind == WIRE__KIND__KIND_LAUNCH && event->correlation && !event->number;
	m->device_work += is_device_work(event);
	if (is_wait(event) || event->kind == WIRE__KIND__KIND_SYNC ||
	    event->kind == WIRE__KIND__KIND_GPU_WINDOW) {
		clipped.start_ns = MAX(time.start_ns, bounds.start_ns);
		clipped.duration_ns = MIN(time.end_ns, bounds.end_ns) - clipped.start_ns;
	}
	keep(s, &clipped);
	return true;
}

static void note_step(struct session *s, const struct event *event)
{
	struct member *m = capture__member(s->capture, event->thread->subject->pid);

	if (m)
		capture__step(s->capture, m, event->number, span_of(event));
}

/* A process's own captures may follow each other closely, so a remark that has a length is placed.
 */
static bool is_timeless(const struct session *s, const struct event *event)
{
	if (s->capture->origin == ORIGIN_PROCESS && event->duration_ns)
		return false;
	return event->kind == WIRE__KIND__KIND_METADATA ||
	       event->kind == WIRE__KIND__KIND_DEVICE_PROPERTIES ||
	       event->kind == WIRE__KIND__KIND_WARNING || event->kind == WIRE__KIND__KIND_THREAD;
}

static void take(struct session *s, struct member *m, const struct event *event)
{
	if (!is_asked_for(s, event))
		return;
	if (event->kind == WIRE__KIND__KIND_STEP)
		note_step(s, event);
	if (!is_timeless(s, event) && decide(s, m, event))
		return;
	if (s->waiting.count >= MAX_WAITING || vector__push(&s->waiting, *event))
		tally__add(&s->losses, LOSS_EVENTS_DROPPED, 1);
	else
		event__hold(event);
}

/* --capture takes everything, also from processes that have already gone. */
static struct member *member_of(struct session *s, const struct event *event)
{
	if (s->capture->origin == ORIGIN_AGENT)
		return &s->anyone;
	return capture__member(s->capture, event->thread->subject->pid);
}

void session__offer(struct session *s, const struct event *event)
{
	struct member *m = member_of(s, event);

	if (m && m->caught_up && !m->handed_over)
		take(s, m, event);
}

static void take_from_history(void *context, const struct event *event)
{
	struct member *m = member_of(context, event);

	if (m && !m->caught_up)
		take(context, m, event);
}

static void warn_of_gap(void *context, const char *lane, uint64_t until_ns)
{
	struct capture *c = context;

	capture__warn(c, "the agent's memory of %s was full, so the first %.1f s lack some", lane,
		      (double)(until_ns - c->start_ns) / NS_PER_S);
}

static void catch_up(struct session *s, const struct history *history, uint64_t now_ns)
{
	struct capture *c = s->capture;
	bool behind = false, first = true;

	vector__each(member, &c->members) {
		behind |= !member->caught_up;
		first &= !member->caught_up;
	}
	if (!behind || c->origin == ORIGIN_AGENT)
		return;
	history__visit(history, MIN(c->start_ns, now_ns - MIN(now_ns, LOOK_BACK_NS)),
		       take_from_history, s);
	if (first)
		history__visit_gaps(history, c->start_ns, warn_of_gap, c);
	vector__each(member, &c->members)
		member->caught_up = true;
}

static void sift(struct session *s)
{
	size_t left = 0;

	s->launch_waits = false;
	vector__each(event, &s->waiting)
		if (event->kind == WIRE__KIND__KIND_STEP)
			note_step(s, event);
	vector__each(event, &s->waiting) {
		if (is_timeless(s, event) && s->capture->state == CAPTURE_RECORDING) {
			keep(s, event);
		} else if (is_timeless(s, event) || !decide(s, member_of(s, event), event)) {
			s->waiting.items[left++] = *event;
			continue;
		}
		event__drop(event);
	}
	s->waiting.count = left;
}

static void update_size(struct session *s)
{
	struct recording_size size = recording__size(s->recording);

	s->capture->events = size.events;
	s->capture->chunks = size.chunks;
	s->capture->bytes = size.bytes;
}

static void pass_on_losses(struct session *s)
{
	for (int i = 0; i < LOSS_COUNT; i++) {
		recording__lose(s->recording, NULL, i, s->losses.counts[i]);
		if (s->losses.unknown[i])
			recording__lose(s->recording, NULL, i, LOSS_UNKNOWN);
	}
	s->losses = (struct tally){ 0 };
}

void session__take_turn(struct session *s, const struct history *history, uint64_t now_ns)
{
	catch_up(s, history, now_ns);
	/* Steps that are inferred from this turn's events come in the next, however late this is.
	 */
	s->horizon_ns = MIN(now_ns - MIN(now_ns, CAPTURE_LAG_NS), s->turn_ns);
	s->turn_ns = now_ns;
	sift(s);
	if (!s->recording)
		return;
	if (now_ns >= s->flush_ns) {
		if (s->flush_ns)
			recording__flush(s->recording, MIN(now_ns, s->capture->end_ns));
		s->flush_ns = now_ns + FLUSH_NS;
	}
	update_size(s);
}

/* An idle rank is still part of the trace. The node's other idle processes would only clutter it.
 */
static bool is_listed(const struct capture *c, const struct member *m)
{
	const struct request *r = c->request;

	return m->leads || (m->rank >= 0 && !m->helper) || r->pids || r->process || r->command ||
	       c->members.count == 1;
}

void session__close_member(struct session *s, struct member *m, const struct subject *subject)
{
	const struct capture *c = s->capture;
	struct event event = { .kind = WIRE__KIND__KIND_MEMBER,
			       .thread =
				       pool__thread(s->pool, subject, subject->pid, subject->name),
			       .start_ns = c->start_ns,
			       .number = c->origin == ORIGIN_PROCESS };

	if (event.thread && is_listed(c, m) && is_asked_for(s, &event))
		keep(s, &event);
}

void session__hand_over(struct session *s, struct member *m)
{
	uint64_t horizon_ns = s->horizon_ns;
	size_t left = 0;

	s->horizon_ns = NEVER;
	vector__each(event, &s->waiting) {
		if (member_of(s, event) != m) {
			s->waiting.items[left++] = *event;
			continue;
		}
		if (is_timeless(s, event))
			keep(s, event);
		else
			decide(s, m, event);
		event__drop(event);
	}
	s->waiting.count = left;
	s->horizon_ns = horizon_ns;
	if (!s->recording)
		return;
	pass_on_losses(s);
	recording__flush(s->recording, s->turn_ns);
	update_size(s);
}

static void add_remarks(struct session *s, const struct thread *voice)
{
	const struct capture *c = s->capture;
	struct event remark = { .thread = voice, .start_ns = c->start_ns };
	const char *key;
	json_t *value;

	remark.kind = WIRE__KIND__KIND_WARNING;
	for (size_t i = 0; i < json_array_size(c->warnings); i++) {
		remark.name =
			pool__string(s->pool, json_string_value(json_array_get(c->warnings, i)));
		recording__add(s->recording, &remark);
	}
	remark.kind = WIRE__KIND__KIND_METADATA;
	json_object_foreach((json_t *)c->request->metadata, key, value) {
		char *text = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);

		remark.name = pool__string(s->pool, key);
		remark.detail = pool__string(s->pool, text ? text : json_string_value(value));
		recording__add(s->recording, &remark);
		free(text);
	}
	vector__each(pause, &c->pauses) {
		uint64_t start_ns = MAX(pause->start_ns, c->start_ns);
		uint64_t end_ns = MIN(pause->end_ns, c->end_ns);

		if (start_ns < end_ns)
			recording__add(s->recording,
				       &(struct event){ .kind = WIRE__KIND__KIND_PAUSE,
							.thread = voice,
							.start_ns = start_ns,
							.duration_ns = end_ns - start_ns });
	}
}

/* A trace with launches and an empty device would say that the GPU was idle. */
static void check_device_work(struct session *s)
{
	struct capture *c = s->capture;
	uint64_t launches = s->anyone.timed_launches, work = s->anyone.device_work;

	vector__each(m, &c->members) {
		launches += m->timed_launches;
		work += m->device_work;
		if (c->request->device && m->timed_launches && !m->device_work)
			capture__warn(c,
				      "process %u made launches, but none was timed on the device",
				      m->pid);
	}
	if (c->request->device && launches && !work)
		capture__reject(c, CAPTURE_FAILED, STATUS_NO_KERNELS,
				"it has launches but no device work: the GPU is stuck, or CUPTI "
				"lost the records; the rest of the trace is kept");
}

void session__finish(struct session *s)
{
	s->horizon_ns = NEVER;
	sift(s);
	check_device_work(s);
	if (!open_recording(s)) {
		capture__reject(s->capture, CAPTURE_FAILED, STATUS_AGENT, "out of memory");
		return;
	}
	vector__each(voice, &s->voices) {
		/* A process that was seen in the middle of its exec seemed to be of another job. */
		if (!has_job(s->capture, (*voice)->subject->job))
			continue;
		recording__open_job(s->recording, (*voice)->subject->job);
		add_remarks(s, *voice);
	}
	pass_on_losses(s);
	recording__finish(s->recording, s->capture->end_ns);
	update_size(s);
}
