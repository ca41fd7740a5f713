#include "agent/marks/marker.h"

#include <string.h>

#include "agent/captures/session.h"
#include "common/log.h"

#define LEASE_NS (30 * NS_PER_S)

static uint32_t package_options(const struct request *r)
{
	return (r->record_shapes ? MARKS_RECORD_SHAPES : 0) |
	       (r->profile_memory ? MARKS_PROFILE_MEMORY : 0) |
	       (r->with_flops ? MARKS_WITH_FLOPS : 0) | (r->with_modules ? MARKS_WITH_MODULES : 0);
}

static void tell_identity(struct marker *m)
{
	const struct subject *subject = m->process->subject;

	pool__hold(subject);
	pool__drop(m->subject);
	m->subject = subject;
	m->job_hash = marks__hash(MARKS_HASH_SEED, subject->job);
	workload_names__forget_threads(&m->feed.names);
	ring_reader__control(m->ring, MARKS_CONTROL_JOB_LOW, (uint32_t)m->job_hash);
	ring_reader__control(m->ring, MARKS_CONTROL_JOB_HIGH, (uint32_t)(m->job_hash >> 32));
	ring_reader__control(m->ring, MARKS_CONTROL_RANK, (uint32_t)subject->rank);
	ring_reader__control(m->ring, MARKS_CONTROL_PID, subject->pid);
}

/* The package runs torch.profiler by itself in the captures that it starts. */
void marker__tell_options(struct marker *m)
{
	const struct capture *c = control__capture_of(m->process);
	uint32_t options = c && c->origin == ORIGIN_REQUEST ? package_options(c->request) : 0;
	int64_t first = 0, end = MARKS_NO_STEP;

	if (options && c->first_step != NO_STEP) {
		first = c->first_step;
		if (c->assigned && c->request->steps)
			end = first + c->request->steps;
	}
	if (options) {
		ring_reader__control(m->ring, MARKS_CONTROL_FIRST_STEP, MIN(first, MARKS_NO_STEP));
		ring_reader__control(m->ring, MARKS_CONTROL_END_STEP, MIN(end, MARKS_NO_STEP));
	}
	ring_reader__control(m->ring, MARKS_CONTROL_OPTIONS, options);
}

/* The machine's clock may be behind a start or stop that the process has just made. */
static bool is_recorded(const struct marker *m)
{
	const struct capture *c = control__capture_of(m->process);

	if (c && c->origin == ORIGIN_PROCESS)
		return !strcmp(c->request->id, m->capture_id);
	return c && c->state == CAPTURE_RECORDING;
}

void marker__brief(struct marker *m, uint64_t now_ns)
{
	if (m->subject != m->process->subject)
		tell_identity(m);
	marker__tell_options(m);
	ring_reader__control(m->ring, MARKS_CONTROL_RECORDING, is_recorded(m));
	ring_reader__control(m->ring, MARKS_CONTROL_HEARD, m->heard);
	ring_reader__lease(m->ring, now_ns + LEASE_NS);
}

static struct request *make_request(const struct marker *m, const char *id, uint32_t options)
{
	json_t *json = json_pack(
		"{s:i, s:s, s:s?, s:b, s:I, s:b, s:b, s:b, s:b, s:b}", "version", REQUEST_VERSION,
		"id", id, "job", m->subject->job, "until_stopped", true, "max_duration",
		(json_int_t)(REQUEST_MAX_DURATION_NS / NS_PER_S), "with_stack",
		options & LOCKSTEP_WITH_STACK, "record_shapes", options & MARKS_RECORD_SHAPES,
		"profile_memory", options & MARKS_PROFILE_MEMORY, "with_flops",
		options & MARKS_WITH_FLOPS, "with_modules", options & MARKS_WITH_MODULES);
	struct request_error error;
	struct request *request =
		request__from_json(json, clock__monotonic_ns() + clock__offset_ns(), &error);

	if (!request)
		log_warn_limited("process %u cannot start a capture: %s", m->process->pid,
				 error.text);
	json_decref(json);
	return request;
}

static void obey(struct marker *m, struct control *control, const struct run_mark *run)
{
	uint64_t oldest_ns = m->feed.read_ns - MIN(m->feed.read_ns, REQUEST_MAX_AGO_NS);
	char id[LOCKSTEP_CAPTURE_ID_BYTES];
	struct request *request;

	marks__capture_id(run->key, m->job_hash, id);
	if (*m->capture_id && (!run->active || strcmp(id, m->capture_id) != 0)) {
		control__leave(control, m->process, m->capture_id,
			       run->active ? run->start_ns : run->end_ns);
		*m->capture_id = '\0';
	}
	request = run->active && !*m->capture_id ? make_request(m, id, run->options) : NULL;
	if (request) {
		control__enter(control, m->process, request, MAX(run->start_ns, oldest_ns));
		memcpy(m->capture_id, id, sizeof(id));
	}
}

/* A capture that was over before this agent came would be empty. */
static bool is_bygone(const struct marker *m, const struct run_mark *run)
{
	const struct run_mark *next = run + 1;

	return run->active && next < m->feed.runs.items + m->feed.runs.count && !next->active &&
	       next->end_ns + REQUEST_MAX_AGO_NS < m->feed.read_ns;
}

void marker__obey(struct marker *m, struct control *control)
{
	vector__each(run, &m->feed.runs) {
		/* The library repeats its state after a full ring. */
		if (run->serial != m->heard && !is_bygone(m, run))
			obey(m, control, run);
		m->heard = run->serial;
	}
	m->feed.runs.count = 0;
}

static uint32_t package_status(const struct marker *m)
{
	return m ? ring_reader__status(m->ring, MARKS_STATUS_PACKAGE) : MARKS_PACKAGE_ABSENT;
}

bool marker__is_settled(struct marker *m, const struct capture *c)
{
	const struct member *member = capture__member(c, m->process->pid);

	if (!member || !request__wants_operators(c->request) || m->feed.damaged)
		return true;
	/* A profiler that began later is at work for the next capture. */
	if (package_status(m) == MARKS_PACKAGE_BUSY &&
	    m->feed.operators_ns <= capture__span(c, member).end_ns)
		return false;
	return !ring_reader__status(m->ring, MARKS_STATUS_SENDING);
}

/* Launchers and data-loader workers are not expected to have operators. */
static bool should_have_operators(const struct capture *c, const struct member *member)
{
	if (member->leads || (member->rank >= 0 && !member->helper))
		return true;
	vector__each(other, &c->members)
		if (other->leads || (other->rank >= 0 && !other->helper))
			return false;
	return true;
}

static void explain_operators(struct marker *m, struct capture *c, const struct member *member)
{
	struct span span = capture__span(c, member);

	if (package_status(m) == MARKS_PACKAGE_ABSENT)
		capture__warn(c,
			      "process %u has no operators: shapes, memory, FLOPs and modules need "
			      "the lockstep Python package, and lockstep.step() in the loop",
			      member->pid);
	else if (!marker__is_settled(m, c))
		capture__warn(c,
			      "process %u lacks operators: it did not call lockstep.step() and "
			      "send them in time",
			      member->pid);
	else if (m->feed.last_operator_ns < span.start_ns)
		capture__warn(c,
			      "process %u has no operators: they begin at a lockstep.step(), if "
			      "PyTorch's profiler is free",
			      member->pid);
	else if (c->first_step != NO_STEP && m->feed.operators_ns < span.end_ns &&
		 m->feed.operators_step > (uint64_t)c->first_step)
		capture__warn(c, "process %u lacks the operators of the first steps; add a warm-up",
			      member->pid);
}

static void offer(void *session, const struct event *event)
{
	session__offer(session, event);
}

static void add_state(struct marker *m, struct capture *c, uint64_t end_ns)
{
	/* A capture that the process has stopped got its metadata then. */
	if (c->origin != ORIGIN_PROCESS || !strcmp(c->request->id, m->capture_id))
		feed__visit_metadata(&m->feed, end_ns, offer, c->session);
	feed__visit_open(&m->feed, end_ns, offer, c->session);
}

void marker__close(struct marker *m, const struct process *process, struct capture *c)
{
	const struct member *member = capture__member(c, process->pid);

	if (!member)
		return;
	if (m)
		add_state(m, c, MIN(capture__span(c, member).end_ns, m->feed.read_ns));
	if (request__wants_operators(c->request) && should_have_operators(c, member))
		explain_operators(m, c, member);
}
