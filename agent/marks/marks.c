#include "agent/marks/marks.h"

#include <errno.h>
#include <string.h>
#include <utlist.h>

#include "agent/marks/marker.h"
#include "agent/stacks/space.h"
#include "common/log.h"

#define TURN_NS (50 * NS_PER_MS)
/* For processes that may not map the ring executable, and so cannot announce it. */
#define FIRST_SEARCH_GAP_NS (100 * NS_PER_MS)
#define LAST_SEARCH_GAP_NS (30 * NS_PER_S)
#define BUSY_SEARCH_GAP_NS (5 * NS_PER_S) /* while another agent has it */
/* Device work and sampled waits are tagged this late at most. */
#define MEMORY_NS (15 * NS_PER_S)
/* These threads of PyTorch run the backward pass while the thread that called for it waits. */
#define AUTOGRAD_THREAD "pt_autograd"

struct marks {
	const struct pipeline_parts *parts;
	struct control *control;
	struct marker *markers;
};

static struct marker *marker_of(const struct process *process)
{
	struct marker *m = process ? process->slots[PROCESS_SLOT_MARKS] : NULL;

	return m && m->ring ? m : NULL;
}

static void search(struct marks *marks, struct marker *m, uint64_t now_ns)
{
	struct process *process = m->process;
	int err = ring_reader__find(process__live_id(process), process->namespace_pid, MARKS_TOPIC,
				    &m->ring);

	m->search_ns = now_ns + m->search_gap_ns;
	m->search_gap_ns =
		MIN(2 * m->search_gap_ns, err == -EBUSY ? BUSY_SEARCH_GAP_NS : LAST_SEARCH_GAP_NS);
	if (err && err != -ENOENT && err != -EBUSY) {
		log_warn_limited(
			"cannot read the steps and actions of process %u: %s", process->pid,
			err == -EPROTONOSUPPORT ? "its liblockstep.so is of another release"
						: strerror(-err));
		m->search_ns = LOOP_NEVER;
	}
	if (err == -EBUSY)
		m->announced = false;
	if (err)
		return;
	m->feed.names = (struct workload_names){ .pool = marks->parts->pool,
						 .process = process,
						 .ring = m->ring };
	marker__brief(m, now_ns);
	ring_reader__wake(m->ring);
}

static void pass_on_count(struct marks *marks, struct marker *m, unsigned int counter,
			  enum loss loss)
{
	recorder__lose(marks->parts->recorder, m->subject, loss,
		       ring_reader__take_count(m->ring, counter));
}

static void deliver(struct marks *marks, struct marker *m, bool writer_gone)
{
	feed__read(&m->feed, m->ring, writer_gone);
	marker__obey(m, marks->control);
	feed__deliver(&m->feed, marks->parts->recorder);
	pass_on_count(marks, m, MARKS_LOST, LOSS_MARKS_DROPPED);
	pass_on_count(marks, m, MARKS_LOST_OPERATORS, LOSS_OPERATORS_DROPPED);
	pass_on_count(marks, m, RING_LOST_NAMES, LOSS_ACTION_NAMES_DROPPED);
}

/* Otherwise the loop's own turns will do. They are as frequent while a capture is open. */
static bool needs_attention(struct marker *m, uint64_t now_ns)
{
	uint32_t doorbell = ring_reader__status(m->ring, MARKS_STATUS_DOORBELL);

	if (!doorbell || doorbell != m->doorbell)
		m->attention_ns = now_ns + MARKS_ATTENTION_NS;
	m->doorbell = doorbell;
	return now_ns < m->attention_ns;
}

static uint64_t tick(void *context, uint64_t now_ns)
{
	struct marks *marks = context;
	uint64_t next_ns = LOOP_NEVER;

	for (struct marker *m = marks->markers; m; m = m->next) {
		if (!m->ring && now_ns >= m->search_ns)
			search(marks, m, now_ns);
		if (m->ring) {
			/* First, so that it reflects the control's turn after the last delivery. */
			marker__brief(m, now_ns);
			deliver(marks, m, false);
		}
		if (m->ring && needs_attention(m, now_ns))
			next_ns = MIN(next_ns, now_ns + TURN_NS);
		else if (!m->ring && m->search_gap_ns < NS_PER_S)
			next_ns = MIN(next_ns, m->search_ns);
	}
	return next_ns;
}

static void flush(void *context, uint64_t now_ns)
{
	struct marks *marks = context;

	for (struct marker *m = marks->markers; m; m = m->next) {
		actions__trim(&m->feed.actions, now_ns - MIN(now_ns, MEMORY_NS));
		if (m->ring)
			workload_names__refresh(&m->feed.names, now_ns);
	}
}

static const char *find_action(void *context, const struct thread *thread, uint64_t time_ns)
{
	const struct marks *marks = context;
	const char *name;
	struct marker *m;

	if (!marks->markers)
		return NULL;
	m = marker_of(processes__find(marks->parts->processes, thread->subject->pid));
	if (!m)
		return NULL;
	if (time_ns >= m->feed.read_ns)
		feed__read(&m->feed, m->ring, false);
	name = actions__at(&m->feed.actions, thread->tid, time_ns);
	if (!name && thread->name &&
	    !strncmp(thread->name, AUTOGRAD_THREAD, strlen(AUTOGRAD_THREAD)))
		name = actions__at(&m->feed.actions, m->process->pid, time_ns);
	return name;
}

/* NULL when out of memory. */
static struct marker *follow(struct marks *marks, struct process *process)
{
	struct marker *m = process->slots[PROCESS_SLOT_MARKS];

	if (m)
		return m;
	m = calloc(1, sizeof(*m));
	if (!m)
		return NULL;
	m->process = process;
	m->search_gap_ns = FIRST_SEARCH_GAP_NS;
	m->search_ns = clock__monotonic_ns() + FIRST_SEARCH_GAP_NS;
	process->slots[PROCESS_SLOT_MARKS] = m;
	DL_APPEND(marks->markers, m);
	return m;
}

static void on_mapping(void *marks, struct process *process, const struct mapping *mapping)
{
	if (strstr(mapping->path, "/liblockstep.so"))
		follow(marks, process);
}

static void on_memory(void *marks, struct process *process, const struct mapping *mapping)
{
	bool is_ring = !strcmp(mapping->path, RING_PATH_PREFIX MARKS_TOPIC);
	struct marker *m = is_ring ? follow(marks, process) : NULL;

	if (!m || m->ring)
		return;
	/* Without a record of its own, it has only inherited its parent's mapping. */
	m->announced = process->mapped_ns;
	/* At once: the samples that follow this record need their actions. */
	search(marks, m, clock__monotonic_ns());
}

static void record(void *recorder, const struct event *event)
{
	recorder__add(recorder, event);
}

static void finish(struct marks *marks, struct marker *m, bool writer_gone)
{
	struct recorder *recorder = marks->parts->recorder;
	uint64_t end_ns = m->process->ended_ns ?: clock__monotonic_ns();

	feed__deliver(&m->feed, recorder);
	deliver(marks, m, writer_gone);
	feed__visit_metadata(&m->feed, end_ns, record, recorder);
	feed__visit_open(&m->feed, end_ns, record, recorder);
	if (!writer_gone)
		return;
	if (*m->capture_id)
		control__leave(marks->control, m->process, m->capture_id, end_ns);
	recorder__lose(recorder, m->subject, LOSS_MARKS_DROPPED,
		       ring_reader__status(m->ring, MARKS_STATUS_UNSENT));
}

static void forget(struct marks *marks, struct process *process, bool writer_gone)
{
	struct marker *m = process->slots[PROCESS_SLOT_MARKS];

	if (!m)
		return;
	if (m->ring)
		finish(marks, m, writer_gone);
	else if (m->announced && writer_gone)
		recorder__lose(marks->parts->recorder, process->subject, LOSS_MARKS_UNREAD, 1);
	process->slots[PROCESS_SLOT_MARKS] = NULL;
	DL_DELETE(marks->markers, m);
	feed__release(&m->feed);
	ring_reader__free(m->ring);
	pool__drop(m->subject);
	free(m);
}

static void on_exec(void *marks, struct process *process)
{
	forget(marks, process, true);
}

/* Without ended_ns it has only left the scope, or the agent is stopping. */
static void on_gone(void *marks, struct process *process)
{
	forget(marks, process, process->ended_ns != 0);
}

static void collect(void *context UNUSED, struct process *process, const struct capture *c UNUSED)
{
	struct marker *m = marker_of(process);

	if (m)
		marker__tell_options(m);
}

static bool settle(void *context UNUSED, struct process *process, struct capture *c,
		   bool force UNUSED)
{
	struct marker *m = marker_of(process);

	return !m || marker__is_settled(m, c);
}

static void close_capture(void *context, struct process *process, struct capture *c)
{
	const struct marks *marks = context;
	struct marker *m = marker_of(process);

	/* It must get the last operators, and each action either as finished or as open. */
	if (m) {
		feed__read(&m->feed, m->ring, false);
		feed__deliver(&m->feed, marks->parts->recorder);
	}
	marker__close(m, process, c);
}

int marks__new(const struct pipeline_parts *parts, struct control *control, struct marks **out)
{
	struct marks *marks = calloc(1, sizeof(*marks));
	struct loop_module module = { .tick = tick, .flush = flush, .context = marks };
	struct process_observer observer = { NULL, on_exec, on_mapping, on_gone, marks };
	struct capture_source source = {
		.collect = collect, .settle = settle, .close = close_capture, .context = marks
	};

	if (!marks)
		return -ENOMEM;
	*marks = (struct marks){ .parts = parts, .control = control };
	*out = marks;
	recorder__tag_actions(parts->recorder, find_action, marks);
	if (loop__add(parts->loop, &module) || processes__observe(parts->processes, &observer) ||
	    processes__observe_memory(parts->processes, on_memory, marks))
		return -ENOMEM;
	return control__add_source(control, &source);
}

void marks__free(struct marks *marks)
{
	free(marks);
}
