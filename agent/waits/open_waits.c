#include "agent/waits/open_waits.h"

#include <string.h>

#include "agent/stacks/stacks.h"
#include "agent/waits/account.h"
#include "common/clock.h"
#include "common/hash.h"
#include "common/macros.h"

/* Outside captures only the agent's memory of the last minute takes spans, and it is small. */
#define SHORTEST_REMEMBERED_NS NS_PER_MS
/* The other half of a wait, or the end of one that is no longer listed, comes within this time. */
#define PATIENCE_NS (2 * NS_PER_S)
#define FIRST_REREAD_NS NS_PER_S

struct wait_key {
	uint64_t tid, start_ns;
};

/* What it takes to read a claimed wait's stack, as often as needed. */
struct sleeper {
	struct listed_thread thread;
	struct stack_snapshot snapshot;
	uint64_t read_ns, reread_ns;
	uint64_t generation; /* the process's at the last read */
};

struct wait {
	struct wait_key key;
	struct account account;
	struct sleeper *sleeper;    /* NULL unless it is claimed */
	const struct stack *kernel; /* from its end */
	const struct stack *user;   /* from BPF */
	uint64_t known_ns;          /* it went on at least until then */
	bool ended;
	UT_hash_handle hh;
};

struct process_waits {
	struct wait *waits;
	uint64_t generation; /* grows whenever a stack might now be read better */
	bool captured;
};

struct open_waits {
	const struct pipeline_parts *parts;
	struct thread_listing *listing;
	uint64_t listed_ns;
	const struct frame *frames[SNAPSHOT_MAX_KERNEL_FRAMES + STACK_MAX_FRAMES];
};

#define each_process(process, table)                                                               \
	for (struct process * (process) = processes__next((table)->parts->processes, NULL);        \
	     (process); (process) = processes__next((table)->parts->processes, process))

/* Makes `place` hold `value` instead of what it held. */
#define replace_held(place, value)                                                                 \
	do {                                                                                       \
		const void *old_ = (place);                                                        \
		(place) = (value);                                                                 \
		pool__hold(place);                                                                 \
		pool__drop(old_);                                                                  \
	} while (0)

static struct process_waits *slot_of(const struct process *process)
{
	return process->slots[PROCESS_SLOT_WAITS];
}

static struct wait *first_wait(const struct process *process)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow uthash */
	return slot_of(process) ? slot_of(process)->waits : NULL;
}

static struct wait *add_wait(struct process_waits *slot, struct wait_key key)
{
	struct wait *wait = calloc(1, sizeof(*wait));

	if (!wait)
		return NULL;
	wait->key = key;
	wait->account.times.start_ns = wait->known_ns = key.start_ns;
	HASH_ADD(hh, slot->waits, key, sizeof(key), wait);
	if (wait->hh.tbl)
		return wait;
	free(wait);
	return NULL;
}

/* Finds or adds it. NULL, with the loss counted, when out of memory. */
static struct wait *wait_of(struct open_waits *table, struct process *process,
			    const struct record_header *header, uint64_t start_ns)
{
	struct process_waits *slot = process ? slot_of(process) : NULL;
	struct wait_key key = { header->tid, start_ns };
	struct wait *wait = NULL;

	if (slot) {
		HASH_FIND(hh, slot->waits, &key, sizeof(key), wait);
		wait = wait ?: add_wait(slot, key);
	}
	if (wait)
		replace_held(wait->account.thread,
			     thread_listing__thread(table->listing, process, header));
	else
		recorder__lose(table->parts->recorder, NULL, LOSS_EVENTS_DROPPED, 1);
	return wait;
}

static const struct stack *kernel_stack(struct open_waits *table, const __u64 *addresses,
					size_t count)
{
	size_t named = 0;

	for (size_t i = 0; i < MIN(count, SNAPSHOT_MAX_KERNEL_FRAMES); i++) {
		table->frames[named] =
			stacks__kernel_frame(table->parts->stacks, addresses[i], true);
		named += table->frames[named] != NULL;
	}
	return pool__stack(table->parts->pool, table->frames, named, false);
}

static const struct stack *join(struct open_waits *table, const struct stack *kernel,
				const struct stack *user)
{
	size_t count = 0;

	for (size_t i = 0; kernel && i < kernel->count; i++)
		table->frames[count++] = kernel->frames[i];
	for (size_t i = 0; user && i < user->count; i++)
		table->frames[count++] = user->frames[i];
	return pool__stack(table->parts->pool, table->frames, count, !user || user->truncated);
}

static size_t count_python_frames(const struct stack *stack)
{
	size_t count = 0;

	for (size_t i = 0; stack && i < stack->count; i++)
		count += stack->frames[i]->kind == WIRE__FRAME_KIND__FRAME_PYTHON;
	return count;
}

/*
 * Compares two readings of one wait. An early one can lack Python frames because the interpreter
 * was not yet known, and a late one because the interpreter has shut down.
 */
static bool is_better(const struct stack *stack, const struct stack *other)
{
	if (!stack || !other)
		return stack;
	return (COMPARE(count_python_frames(stack), count_python_frames(other))
			?: COMPARE(other->truncated, stack->truncated)) > 0;
}

/* Takes BPF's stack, or else the kernel's frames alone, unless the wait has one as good. */
static void choose_stack(struct open_waits *table, struct process *process, struct wait *wait)
{
	if (wait->account.stack && !is_better(wait->user, wait->account.stack))
		return;
	if (!wait->kernel && wait->sleeper)
		replace_held(wait->kernel,
			     kernel_stack(table, wait->sleeper->snapshot.kernel_addresses,
					  wait->sleeper->snapshot.kernel_frames));
	if (!wait->user)
		recorder__lose(table->parts->recorder, process->subject, LOSS_WAIT_STACKS_MISSING,
			       1);
	replace_held(wait->account.stack, join(table, wait->kernel, wait->user));
}

static void outline(struct open_waits *table, struct process *process, struct wait *wait)
{
	account__outline(
		&wait->account, table->parts->recorder, wait->known_ns,
		open_waits__is_captured(process) || wait->sleeper ? 0 : SHORTEST_REMEMBERED_NS);
}

static void close_wait(struct open_waits *table, struct process *process, struct wait *wait)
{
	if (wait->known_ns > wait->key.start_ns) {
		choose_stack(table, process, wait);
		account__count(&wait->account, table->parts->recorder, wait->known_ns);
		outline(table, process, wait);
	}
	HASH_DEL(slot_of(process)->waits, wait);
	pool__drop(wait->account.thread);
	pool__drop(wait->account.stack);
	pool__drop(wait->kernel);
	pool__drop(wait->user);
	free(wait->sleeper);
	free(wait);
}

static void add_end(struct open_waits *table, const struct wait_record *record)
{
	struct process *process = processes__of_record(table->parts->processes, &record->header);
	struct wait *wait = wait_of(table, process, &record->header, record->times.start_ns);

	if (!wait)
		return;
	wait->ended = true;
	wait->known_ns = record->header.time_ns;
	wait->account.times = record->times;
	if (record->weight != WAIT_WEIGHT_ONE)
		wait->account.weight = (double)record->weight / WAIT_WEIGHT_ONE;
	replace_held(wait->kernel,
		     kernel_stack(table, record->kernel_addresses, record->kernel_frames));
	if (!(record->header.flags & WAIT_STACK_FOLLOWS))
		close_wait(table, process, wait);
}

static void give_stack(struct open_waits *table, struct process *process,
		       const struct record_header *header, uint64_t start_ns,
		       const struct stack *stack)
{
	struct wait *wait = start_ns ? wait_of(table, process, header, start_ns) : NULL;

	if (wait && stack && !is_better(wait->user, stack))
		replace_held(wait->user, stack);
	if (wait && wait->ended)
		close_wait(table, process, wait);
}

static bool lacks_nothing(const struct stack *stack)
{
	return stack && !stack->truncated && count_python_frames(stack);
}

static void add_stack(struct open_waits *table, const struct wait_stack_record *record,
		      size_t bytes)
{
	const struct record_header *header = &record->header;
	struct process *process = processes__of_record(table->parts->processes, header);
	struct wait *ended =
		record->begun_ns ? NULL : wait_of(table, process, header, record->ended_ns);
	struct resolved resolved = { 0 };

	if (!ended || (!lacks_nothing(ended->user) && !lacks_nothing(ended->account.stack)))
		resolver__resolve(table->parts->resolver, header, bytes, &resolved);
	give_stack(table, process, header, record->ended_ns, resolved.stack);
	give_stack(table, process, header, record->begun_ns, resolved.stack);
}

void open_waits__add_record(struct open_waits *table, const struct record_header *record,
			    size_t bytes)
{
	if (record->kind == RECORD_WAIT)
		add_end(table, (const void *)record);
	else
		add_stack(table, (const void *)record, bytes);
}

static void on_claimed(void *context, const struct listed_thread *thread,
		       const struct stack_snapshot *snapshot)
{
	struct open_waits *table = context;
	struct process *process = processes__of_record(table->parts->processes, &thread->header);
	struct wait *wait = wait_of(table, process, &thread->header, thread->times.start_ns);

	if (!wait)
		return;
	wait->account.times = thread->times;
	wait->known_ns = thread->header.time_ns;
	if (snapshot && !wait->sleeper) {
		wait->sleeper = malloc(sizeof(*wait->sleeper));
		if (wait->sleeper)
			*wait->sleeper = (struct sleeper){ *thread, .snapshot = *snapshot };
	}
}

void open_waits__claim(struct open_waits *table, uint64_t before_ns)
{
	table->listed_ns = clock__monotonic_ns();
	thread_listing__visit(table->listing, LISTING_WAITS, before_ns, on_claimed, table);
}

static bool is_asleep(const struct open_waits *table, const struct wait *wait)
{
	return wait->sleeper && !wait->ended && wait->known_ns >= table->listed_ns;
}

/*
 * A stack can lack frames or names for reasons that pass, and not all of them can be told from the
 * stack. So every one is read again when its process changes, and at ever longer intervals.
 */
static bool is_stale(const struct process *process, const struct wait *wait, uint64_t now_ns)
{
	return wait->sleeper->generation != slot_of(process)->generation ||
	       now_ns >= wait->sleeper->reread_ns;
}

static void read_stack(struct open_waits *table, struct process *process, struct wait *wait,
		       uint64_t now_ns)
{
	struct sleeper *sleeper = wait->sleeper;
	const struct stack *stack;

	sleeper->generation = slot_of(process)->generation;
	sleeper->read_ns = sleeper->read_ns ?: now_ns;
	sleeper->reread_ns = now_ns + MAX(3 * (now_ns - sleeper->read_ns), FIRST_REREAD_NS);
	stack = thread_listing__read_stack(table->listing, process, &sleeper->thread,
					   &sleeper->snapshot);
	if (stack && !is_better(wait->account.stack, stack))
		replace_held(wait->account.stack, stack);
	if (wait->user)
		choose_stack(table, process, wait);
}

void open_waits__read_stacks(struct open_waits *table, size_t most)
{
	uint64_t now_ns = clock__monotonic_ns();

	for (int again = 0; again <= 1; again++) {
		each_process(process, table) {
			for (struct wait *wait = first_wait(process); most && wait;
			     wait = wait->hh.next) {
				if (!is_asleep(table, wait) || !is_stale(process, wait, now_ns) ||
				    (wait->account.stack && !again))
					continue;
				read_stack(table, process, wait, now_ns);
				most--;
			}
		}
	}
}

/* A wait with no stack yet keeps its share for a later window. */
static void count_or_expire(struct open_waits *table, struct process *process, struct wait *wait,
			    uint64_t until_ns)
{
	if (is_asleep(table, wait)) {
		if (wait->account.stack)
			account__count(&wait->account, table->parts->recorder,
				       MIN(until_ns, wait->known_ns));
	} else if (wait->known_ns + PATIENCE_NS < table->listed_ns) {
		close_wait(table, process, wait);
	}
}

void open_waits__count(struct open_waits *table, uint64_t until_ns)
{
	each_process(process, table) {
		for (struct wait *wait = first_wait(process), *next; wait; wait = next) {
			next = wait->hh.next;
			count_or_expire(table, process, wait, until_ns);
		}
	}
}

void open_waits__outline(struct open_waits *table, struct process *process, uint64_t needed_ns)
{
	uint64_t now_ns = clock__monotonic_ns();

	for (struct wait *wait = first_wait(process); wait; wait = wait->hh.next) {
		if (!is_asleep(table, wait) || wait->key.start_ns >= needed_ns ||
		    wait->account.outlined_ns >= needed_ns)
			continue;
		if (is_stale(process, wait, now_ns))
			read_stack(table, process, wait, now_ns);
		if (wait->account.stack)
			outline(table, process, wait);
	}
}

void open_waits__set_captured(struct process *process, bool captured)
{
	if (slot_of(process))
		slot_of(process)->captured = captured;
}

bool open_waits__is_captured(const struct process *process)
{
	return slot_of(process) && slot_of(process)->captured;
}

static void on_start(void *context UNUSED, struct process *process, struct process *parent UNUSED)
{
	process->slots[PROCESS_SLOT_WAITS] = calloc(1, sizeof(struct process_waits));
}

static void on_change(void *context UNUSED, struct process *process)
{
	if (slot_of(process))
		slot_of(process)->generation++;
}

static void on_mapping(void *context, struct process *process, const struct mapping *mapping UNUSED)
{
	on_change(context, process);
}

static void on_process_exit(void *context, struct process *process)
{
	while (first_wait(process))
		close_wait(context, process, first_wait(process));
	free(slot_of(process));
	process->slots[PROCESS_SLOT_WAITS] = NULL;
}

struct open_waits *open_waits__new(const struct pipeline_parts *parts,
				   struct thread_listing *listing)
{
	struct open_waits *table = calloc(1, sizeof(*table));
	const struct process_observer observer = { on_start, on_change, on_mapping, on_process_exit,
						   table };

	if (!table || processes__observe(parts->processes, &observer)) {
		free(table);
		return NULL;
	}
	table->parts = parts;
	table->listing = listing;
	return table;
}

void open_waits__free(struct open_waits *table)
{
	free(table);
}
