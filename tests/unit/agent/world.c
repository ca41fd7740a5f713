#include "tests/unit/agent/world.h"

#include <stdio.h>
#include <string.h>

struct world world;

static bool next_candidate(void *context UNUSED, void **cursor, struct candidate *out)
{
	struct candidate *next = *cursor ? (struct candidate *)*cursor + 1 : world.processes.items;

	if (next == world.processes.items + world.processes.count)
		return false;
	*cursor = next;
	*out = *next;
	return true;
}

static void collect(void *context UNUSED, struct capture *c UNUSED, const struct member *member)
{
	world.collecting += member->collecting ? 1 : -1;
}

static void record(void *context UNUSED, struct capture *c)
{
	if (!c->session)
		c->session = session__new(c, world.pool, world.outbox);
	session__take_turn(c->session, world.history, world.now_ns);
}

static bool finish(void *context UNUSED, struct capture *c, bool force UNUSED)
{
	session__finish(c->session);
	return true;
}

static bool hand_over(void *context UNUSED, struct capture *c, struct member *member,
		      bool force UNUSED)
{
	session__hand_over(c->session, member);
	return true;
}

static void release(void *context UNUSED, struct capture *c)
{
	session__free(c->session);
}

static void report(void *context UNUSED, const json_t *status)
{
	json_array_append_new(world.statuses, json_deep_copy(status));
}

static void remember(void *context UNUSED, const json_t *memory)
{
	json_decref(world.memory);
	world.memory = json_deep_copy(memory);
}

void world__restart(void)
{
	static const struct machine_ops ops = { next_candidate, collect,  record, finish,   release,
						report,         remember, NULL,   hand_over };
	json_t *memory = json_incref(world.memory);

	machine__free(world.machine);
	world.machine = machine__new("n1", &ops, NULL, world.now_ns, WORLD_OFFSET_NS);
	machine__recall(world.machine, memory);
	json_decref(memory);
}

int world__set_up(void **state UNUSED)
{
	const struct candidate processes[] = {
		{ .pid = 10, .job = "train", .name = "python", .rank = 0, .step = 9 },
		{ .pid = 11, .job = "train", .name = "python", .rank = 1, .step = 9 },
		{ .pid = 20, .job = "ray", .name = "raylet", .rank = -1, .step = NO_STEP },
	};

	world = (struct world){ .now_ns = WORLD_START_NS,
				.history = history__new(),
				.pool = pool__new(),
				.outbox = outbox__new("n1", sent__take, &world.sent),
				.statuses = json_array() };
	for (size_t i = 0; i < ARRAY_SIZE(processes); i++)
		if (vector__push(&world.processes, processes[i]))
			return -1;
	world__restart();
	return 0;
}

int world__tear_down(void **state UNUSED)
{
	size_t left;

	machine__free(world.machine);
	history__free(world.history);
	pool__sweep(world.pool);
	left = pool__bytes(world.pool);
	pool__free(world.pool);
	outbox__free(world.outbox);
	sent__clear(&world.sent);
	vector__free(&world.processes);
	json_decref(world.statuses);
	json_decref(world.memory);
	return left ? -1 : 0;
}

void world__emit(uint32_t pid, struct event event)
{
	struct subject subject = { .pid = pid };

	vector__each(process, &world.processes)
		if (process->pid == pid)
			subject.job = pool__string(world.pool, process->job);
	event.thread = pool__thread(world.pool, pool__subject(world.pool, &subject), pid, "t");
	history__add(world.history, &event);
	for (struct capture *c = machine__captures(world.machine); c; c = c->next)
		if (c->session)
			session__offer(c->session, &event);
}

static void live(struct candidate *process)
{
	world__emit(process->pid, (struct event){ .start_ns = world.now_ns - WORLD_TICK_NS });
	if (process->step != NO_STEP && world.now_ns % WORLD_STEP_NS == 0)
		world__emit(process->pid, (struct event){ .kind = WIRE__KIND__KIND_STEP,
							  .number = process->step++,
							  .start_ns = world.now_ns - WORLD_STEP_NS,
							  .duration_ns = WORLD_STEP_NS });
}

void world__run(uint64_t for_ns)
{
	for (uint64_t end_ns = world.now_ns + for_ns; world.now_ns < end_ns;) {
		world.now_ns += WORLD_TICK_NS;
		vector__each(process, &world.processes)
			if (!process->exited)
				live(process);
		history__trim(world.history, world.now_ns);
		machine__set_time(world.machine, world.now_ns, WORLD_OFFSET_NS);
		machine__tick(world.machine);
		pool__sweep(world.pool);
	}
}

void world__send_at(const char *fields, uint64_t sent_ns)
{
	char text[1024];

	snprintf(text, sizeof(text), "{'version':1,%s}", fields);
	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	machine__receive(world.machine, text, strlen(text), sent_ns + WORLD_OFFSET_NS);
	machine__tick(world.machine);
}

void world__send(const char *fields)
{
	world__send_at(fields, world.now_ns);
}

const json_t *world__status(const char *id)
{
	for (size_t i = json_array_size(world.statuses); i--;) {
		const json_t *status = json_array_get(world.statuses, i);

		if (!strcmp(json_string_value(json_object_get(status, "id")), id))
			return status;
	}
	return NULL;
}

const char *world__text(const char *id, const char *key)
{
	const json_t *value = json_object_get(world__status(id), key);

	if (json_is_array(value))
		value = json_array_get(value, 0);
	return json_is_string(value) ? json_string_value(value) : "";
}

struct recorded world__recorded(const char *id, uint32_t pid, Wire__Kind kind)
{
	struct recorded found = { 0 };

	vector__each(item, &world.sent.batches) {
		const Wire__Batch *b = *item;

		for (size_t i = 0; !strcmp(b->timeline->capture, id) && i < b->timeline->n_events;
		     i++) {
			const Wire__Event *e = b->timeline->events[i];

			if (e->kind != kind ||
			    b->processes[b->threads[e->thread]->process]->pid != pid)
				continue;
			found.last_ns =
				b->start_ns - b->monotonic_offset_ns + (uint64_t)e->start_ns;
			found.last_number = e->number;
			if (!found.count++) {
				found.first_ns = found.last_ns;
				found.first_number = e->number;
			}
		}
	}
	return found;
}
