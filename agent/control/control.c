#include "agent/control/control.h"

#include <errno.h>
#include <string.h>

#include "agent/captures/machine.h"
#include "agent/captures/session.h"
#include "agent/control/announcer.h"
#include "agent/control/inbox.h"
#include "agent/journal.h"
#include "agent/stacks/space.h"

/* A heartbeat follows a change in the processes, but no sooner than this after the last. */
#define MIN_BEAT_GAP_NS NS_PER_S

struct control {
	struct pipeline_parts parts;
	struct control_options options;
	struct announcer announcer;
	struct machine *machine;
	struct history *history;
	struct roster *roster;
	struct inbox *inbox;
	VECTOR(struct capture_source) sources;
	uint64_t now_ns, beat_ns;
	unsigned int timeline_hz;
	bool has_mail, roster_changed, stopping;
};

static void read_clock(struct control *ctl)
{
	ctl->now_ns = clock__monotonic_ns();
	machine__set_time(ctl->machine, ctl->now_ns, clock__offset_ns());
}

static struct process *process_of(const struct control *ctl, const struct member *member)
{
	return member->exited ? NULL : processes__find(ctl->parts.processes, member->pid);
}

static bool next_candidate(void *context, void **cursor, struct candidate *out)
{
	const struct control *ctl = context;

	return roster__next(ctl->roster, cursor, out);
}

/* The node has one extra rate: the highest that a capture asks for. */
static void update_rate(struct control *ctl)
{
	unsigned int hz = 0;

	for (struct capture *c = machine__captures(ctl->machine); c; c = c->next)
		vector__each(member, &c->members)
			if (member->collecting && c->request->cpu)
				hz = MAX(hz, (unsigned int)c->request->hz);
	if (hz != ctl->timeline_hz && !ctl->stopping)
		ctl->timeline_hz = kernel__set_timeline_rate(ctl->parts.kernel, hz) ? 0 : hz;
}

static void collect(void *context, struct capture *c, const struct member *member)
{
	struct control *ctl = context;
	struct process *process = processes__find(ctl->parts.processes, member->pid);
	struct roster_entry *entry = process ? roster__entry(ctl->roster, process) : NULL;
	bool own_rate = member->collecting && c->request->cpu && c->request->hz;

	if (c->request->hz)
		update_rate(ctl);
	if (own_rate && !ctl->timeline_hz)
		capture__warn(c, "the kernel refused the rate; samples are at the agent's own");
	else if (own_rate && c->session)
		session__use_own_rate(c->session, clock__monotonic_ns());
	/* The capture that pre-empted this one may have switched the process on already. */
	if (!entry || (!member->collecting && entry->detail != c))
		return;
	entry->detail = member->collecting ? c : NULL;
	kernel__include_in_timeline(ctl->parts.kernel, process->pid, own_rate);
	vector__each(source, &ctl->sources)
		if (source->collect)
			source->collect(source->context, process, entry->detail);
}

static void record(void *context, struct capture *c)
{
	struct control *ctl = context;

	if (!c->session)
		c->session = session__new(c, ctl->parts.pool, ctl->parts.outbox);
	if (!c->session) {
		capture__reject(c, CAPTURE_FAILED, STATUS_AGENT, "out of memory");
		return;
	}
	vector__each(member, &c->members) {
		const struct process *process =
			member->caught_up && !member->moved ? NULL : process_of(ctl, member);

		if (process && c->origin != ORIGIN_AGENT)
			session__add_process(c->session, process->subject);
	}
	session__take_turn(c->session, ctl->history, ctl->now_ns);
}

static bool settle_member(struct control *ctl, struct capture *c, const struct member *member,
			  bool force)
{
	struct process *process = member->handed_over ? NULL : process_of(ctl, member);
	bool settled = true;

	vector__each(source, &ctl->sources) {
		if (process && c->request->type == REQUEST_STACKS && source->dump)
			settled &= source->dump(source->context, process, c, force);
		if (process && c->request->type == REQUEST_START && source->settle)
			settled &= source->settle(source->context, process, c, force);
	}
	return settled || force;
}

static void close_member(struct control *ctl, struct capture *c, struct member *member)
{
	struct process *process = member->handed_over ? NULL : process_of(ctl, member);

	if (!process || c->request->type != REQUEST_START)
		return;
	vector__each(source, &ctl->sources)
		if (source->close)
			source->close(source->context, process, c);
	session__close_member(c->session, member, process->subject);
}

static bool finish(void *context, struct capture *c, bool force)
{
	bool settled = true;

	vector__each(member, &c->members)
		settled &= settle_member(context, c, member, force);
	if (!settled)
		return false;
	vector__each(member, &c->members)
		close_member(context, c, member);
	session__finish(c->session);
	return true;
}

static bool hand_over(void *context, struct capture *c, struct member *member, bool force)
{
	if (!settle_member(context, c, member, force))
		return false;
	close_member(context, c, member);
	session__hand_over(c->session, member);
	return true;
}

static void release(void *context, struct capture *c)
{
	vector__each(member, &c->members) {
		if (member->collecting) {
			member->collecting = false;
			collect(context, c, member);
		}
	}
	session__free(c->session);
}

static void report(void *context, const json_t *status)
{
	struct control *ctl = context;

	announcer__send(&ctl->announcer, status);
}

static void remember(void *context, const json_t *memory)
{
	const struct control *ctl = context;

	journal__save(ctl->options.data_dir, "captures", memory);
}

static json_t *set_mode(void *context, const struct request *request)
{
	const struct control *ctl = context;

	vector__each(source, &ctl->sources)
		if (source->set_mode)
			return source->set_mode(source->context, request);
	return NULL;
}

static void on_event(void *context, const struct event *event)
{
	struct control *ctl = context;

	if (event->kind == WIRE__KIND__KIND_STEP) {
		struct process *process =
			processes__find(ctl->parts.processes, event->thread->subject->pid);
		struct roster_entry *entry = process ? roster__entry(ctl->roster, process) : NULL;

		if (entry)
			entry->step = event->number + 1;
	}
	history__add(ctl->history, event);
	for (struct capture *c = machine__captures(ctl->machine); c; c = c->next)
		if (c->session)
			session__offer(c->session, event);
}

static void on_loss(void *context, const char *job, enum loss loss, uint64_t count)
{
	const struct control *ctl = context;

	for (struct capture *c = machine__captures(ctl->machine); c; c = c->next)
		if (c->session)
			session__lose(c->session, job, loss, count);
}

static void consider(struct control *ctl, struct process *process)
{
	struct roster_entry *entry = roster__entry(ctl->roster, process);
	struct candidate candidate;

	ctl->roster_changed |= process->subject->rank >= 0 && !process->subject->helper;
	if (!entry || !machine__captures(ctl->machine))
		return;
	roster__describe(ctl->roster, entry, &candidate);
	read_clock(ctl);
	machine__consider(ctl->machine, &candidate);
}

static void on_start(void *context, struct process *process, struct process *parent UNUSED)
{
	consider(context, process);
}

static void on_exec(void *context, struct process *process)
{
	struct roster_entry *entry = process->slots[PROCESS_SLOT_CAPTURES];

	if (entry) {
		entry->step = NO_STEP;
		entry->uses_gpu = false;
	}
	consider(context, process);
}

static void on_mapping(void *context UNUSED, struct process *process, const struct mapping *mapping)
{
	struct roster_entry *entry = process->slots[PROCESS_SLOT_CAPTURES];

	if (entry && mapping->path && strstr(mapping->path, "/libcuda.so"))
		entry->uses_gpu = true;
}

static void on_gone(void *context, struct process *process)
{
	struct control *ctl = context;

	read_clock(ctl);
	if (!ctl->stopping)
		machine__exit(ctl->machine, process->pid);
	ctl->roster_changed |= process->subject->rank >= 0 && !process->subject->helper;
	roster__leave(ctl->roster, process, ctl->now_ns);
}

static void receive(void *context, const void *text, size_t bytes, uint64_t sent_ns)
{
	const struct control *ctl = context;

	machine__receive(ctl->machine, text, bytes, sent_ns);
}

static void note_mail(void *context)
{
	struct control *ctl = context;

	ctl->has_mail = true;
}

static int start(void *context)
{
	struct control *ctl = context;
	json_t *memory = journal__load(ctl->options.data_dir, "captures");

	read_clock(ctl);
	machine__recall(ctl->machine, memory);
	json_decref(memory);
	if (!ctl->options.capture_all)
		return 0;
	return machine__capture_all(ctl->machine, ctl->options.capture_all);
}

static uint64_t next_beat_ns(const struct control *ctl)
{
	if (!ctl->beat_ns)
		return 0;
	return ctl->beat_ns + (ctl->roster_changed ? MIN_BEAT_GAP_NS : STATUS_HEARTBEAT_NS);
}

static uint64_t tick(void *context, uint64_t now_ns)
{
	struct control *ctl = context;
	uint64_t next_ns;

	/* Not a later time: the other modules have delivered what happened up to this one. */
	ctl->now_ns = MAX(ctl->now_ns, now_ns);
	machine__set_time(ctl->machine, ctl->now_ns, clock__offset_ns());
	if (now_ns >= next_beat_ns(ctl)) {
		history__trim(ctl->history, now_ns);
		roster__trim(ctl->roster, now_ns);
		announcer__beat(&ctl->announcer, ctl->roster, false);
		ctl->beat_ns = now_ns;
		ctl->roster_changed = false;
	}
	if (ctl->has_mail) {
		/* Later events may be recorded already, so a pause or a stop counts from now. */
		machine__set_time(ctl->machine, clock__monotonic_ns(), clock__offset_ns());
		ctl->has_mail = inbox__take(ctl->inbox, receive, ctl);
		machine__set_time(ctl->machine, ctl->now_ns, clock__offset_ns());
	}
	next_ns = machine__tick(ctl->machine);
	return ctl->has_mail ? now_ns : MIN(next_ns, next_beat_ns(ctl));
}

static void stop(void *context)
{
	struct control *ctl = context;

	ctl->stopping = true;
}

int control__new(const struct pipeline_parts *parts, const struct control_options *options,
		 struct control **out)
{
	static const struct machine_ops ops = { next_candidate, collect,  record,
						finish,         release,  report,
						remember,       set_mode, hand_over };
	struct control *ctl = calloc(1, sizeof(*ctl));
	int err = -ENOMEM;

	if (!ctl)
		return -ENOMEM;
	ctl->parts = *parts;
	ctl->options = *options;
	ctl->has_mail = true;
	ctl->announcer = (struct announcer){ .node = options->node,
					     .agent_run = outbox__agent_run(parts->outbox),
					     .sink = options->sink,
					     .sink_context = options->sink_context };
	ctl->machine =
		machine__new(options->node, &ops, ctl, clock__monotonic_ns(), clock__offset_ns());
	ctl->history = history__new();
	ctl->roster = roster__new();
	if (ctl->machine && ctl->history && ctl->roster)
		err = inbox__open(options->kafka, options->data_dir, &ctl->inbox);
	if (err) {
		control__free(ctl);
		return err;
	}
	*out = ctl;
	return 0;
}

void control__free(struct control *ctl)
{
	if (!ctl)
		return;
	inbox__free(ctl->inbox);
	machine__free(ctl->machine);
	history__free(ctl->history);
	roster__free(ctl->roster);
	vector__free(&ctl->sources);
	free(ctl);
}

int control__add_source(struct control *ctl, const struct capture_source *source)
{
	return vector__push(&ctl->sources, *source);
}

void control__set_abilities(struct control *ctl, struct abilities abilities)
{
	ctl->announcer.abilities = abilities;
}

int control__connect(struct control *ctl)
{
	struct process_observer observer = { on_start, on_exec, on_mapping, on_gone, ctl };
	struct loop_module module = { .start = start, .tick = tick, .stop = stop, .context = ctl };
	struct recorder_listener listener = { on_event, on_loss, ctl };
	int err = processes__observe(ctl->parts.processes, &observer);

	if (!err)
		err = recorder__listen(ctl->parts.recorder, &listener);
	if (!err)
		err = loop__add(ctl->parts.loop, &module);
	return err ? err : loop__watch(ctl->parts.loop, inbox__fd(ctl->inbox), note_mail, ctl);
}

void control__shed_history(struct control *ctl)
{
	history__shed(ctl->history);
}

void control__finish(struct control *ctl)
{
	read_clock(ctl);
	machine__shut_down(ctl->machine);
	announcer__beat(&ctl->announcer, ctl->roster, true);
}

const struct capture *control__capture_of(const struct process *process)
{
	const struct roster_entry *entry = process->slots[PROCESS_SLOT_CAPTURES];

	return entry ? entry->detail : NULL;
}

void control__forget_steps(struct process *process)
{
	struct roster_entry *entry = process->slots[PROCESS_SLOT_CAPTURES];

	if (entry)
		entry->step = NO_STEP;
}

void control__enter(struct control *ctl, struct process *process, struct request *request,
		    uint64_t time_ns)
{
	struct roster_entry *entry = roster__entry(ctl->roster, process);
	struct candidate candidate;

	if (!entry) {
		request__free(request);
		return;
	}
	roster__describe(ctl->roster, entry, &candidate);
	machine__enter(ctl->machine, request, &candidate, time_ns);
	/* Operators and metadata may follow before the next turn, and the history keeps neither. */
	for (struct capture *c = machine__captures(ctl->machine); c; c = c->next) {
		const struct member *member = capture__member(c, process->pid);

		if (c->origin != ORIGIN_PROCESS || !member || member->caught_up)
			continue;
		capture__advance(c, ctl->now_ns);
		record(ctl, c);
	}
}

void control__leave(struct control *ctl, struct process *process, const char *id, uint64_t time_ns)
{
	machine__leave(ctl->machine, id, process->pid, time_ns);
}
