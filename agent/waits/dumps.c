/*
 * A thread that is off the CPU is read as it sleeps, and one that runs is caught by a clock that
 * ticks only during the dump. Both are tried until one has worked.
 */
#include "agent/waits/dumps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>

#include "agent/kernel/ticker.h"
#include "agent/waits/listing.h"
#include "common/hash.h"
#include "lockstep.skel.h"

#define CATCH_HZ 1999
#define RETRY_NS (10 * NS_PER_MS)
/* A capture that has not asked for this long is over. */
#define FORGET_NS (10 * NS_PER_S)

static const char *const state_names[] = {
	[THREAD_RUNNING] = "running", [THREAD_RUNNABLE] = "runnable",
	[THREAD_BLOCKED] = "blocked", [THREAD_UNINTERRUPTIBLE] = "blocked, uninterruptible",
	[THREAD_STOPPED] = "stopped",
};

/* One capture's wish for one process. */
struct order {
	char id[REQUEST_MAX_ID_BYTES + 1];
	uint32_t pid;
	uint64_t asked_ns;
	bool listed;
};

struct wanted {
	uint32_t tid;
	struct listed_thread thread; /* as it was last listed */
	UT_hash_handle hh;
};

struct dumps {
	const struct pipeline_parts *parts;
	struct lockstep_bpf *skeleton;
	struct thread_listing *listing;
	VECTOR(struct order) orders;
	struct wanted *wanted;
	struct ticker *catcher;
	uint64_t retry_ns;
};

static int wanted_fd(const struct dumps *dumps)
{
	return bpf_map__fd(dumps->skeleton->maps.dump_wanted);
}

static struct wanted *find(const struct dumps *dumps, uint32_t tid)
{
	struct wanted *wanted;

	HASH_FIND(hh, dumps->wanted, &tid, sizeof(tid), wanted);
	return wanted;
}

static void forget(struct dumps *dumps, struct wanted *wanted)
{
	bpf_map_delete_elem(wanted_fd(dumps), &wanted->tid);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow uthash */
	HASH_DEL(dumps->wanted, wanted);
	free(wanted);
}

static void report(struct dumps *dumps, const struct process *process,
		   const struct record_header *header, enum thread_state state,
		   const struct stack *stack)
{
	recorder__add(dumps->parts->recorder,
		      &(struct event){
			      .kind = WIRE__KIND__KIND_THREAD,
			      .thread = thread_listing__thread(dumps->listing, process, header),
			      .stack = stack,
			      .name = pool__string(dumps->parts->pool, state_names[state]),
			      .start_ns = header->time_ns,
		      });
}

static bool is_newly_ordered(const struct dumps *dumps, uint32_t pid)
{
	vector__each(order, &dumps->orders)
		if (order->pid == pid && !order->listed)
			return true;
	return false;
}

static void want(void *context, const struct listed_thread *thread,
		 const struct stack_snapshot *snapshot UNUSED)
{
	struct dumps *dumps = context;
	struct wanted *wanted;

	if (!is_newly_ordered(dumps, thread->header.pid) || find(dumps, thread->header.tid))
		return;
	wanted = malloc(sizeof(*wanted));
	if (wanted) {
		*wanted = (struct wanted){ thread->header.tid, .thread = *thread };
		HASH_ADD(hh, dumps->wanted, tid, sizeof(wanted->tid), wanted);
	}
	if (wanted && wanted->hh.tbl) {
		if (!bpf_map_update_elem(wanted_fd(dumps), &wanted->tid, &(uint8_t){ 0 }, BPF_ANY))
			return;
		HASH_DEL(dumps->wanted, wanted);
	}
	free(wanted);
	recorder__lose(dumps->parts->recorder, NULL, LOSS_EVENTS_DROPPED, 1);
}

static void read_wanted(void *context, const struct listed_thread *thread,
			const struct stack_snapshot *snapshot)
{
	struct dumps *dumps = context;
	struct process *process = processes__find(dumps->parts->processes, thread->header.pid);
	struct wanted *wanted = find(dumps, thread->header.tid);
	const struct stack *stack;

	if (!process || !wanted)
		return;
	wanted->thread = *thread;
	stack = snapshot ? thread_listing__read_stack(dumps->listing, process, thread, snapshot)
			 : NULL;
	if (!stack)
		return;
	report(dumps, process, &thread->header, thread->state, stack);
	forget(dumps, wanted);
}

static void on_caught(void *context, const struct record_header *record, size_t bytes)
{
	struct dumps *dumps = context;
	struct wanted *wanted = find(dumps, record->tid);
	struct resolved resolved;

	if (!wanted || resolver__resolve(dumps->parts->resolver, record, bytes, &resolved))
		return;
	report(dumps, resolved.process, record, THREAD_RUNNING, resolved.stack);
	forget(dumps, wanted);
}

static void take_orders(struct dumps *dumps, uint64_t now_ns)
{
	bool has_new = false;
	size_t kept = 0;

	vector__each(order, &dumps->orders)
		has_new |= !order->listed;
	if (has_new)
		thread_listing__visit(dumps->listing, LISTING_THREADS, 0, want, dumps);
	vector__each(order, &dumps->orders) {
		if (!order->listed || now_ns < order->asked_ns + FORGET_NS) {
			order->listed = true;
			dumps->orders.items[kept++] = *order;
		}
	}
	dumps->orders.count = kept;
}

/* A thread that is not listed again has ended. */
static void try_wanted(struct dumps *dumps, uint64_t now_ns)
{
	struct wanted *wanted, *next;

	if (thread_listing__visit(dumps->listing, LISTING_WANTED, 0, read_wanted, dumps))
		return;
	HASH_ITER(hh, dumps->wanted, wanted, next) {
		if (wanted->thread.header.time_ns < now_ns || !dumps->orders.count)
			forget(dumps, wanted);
	}
}

static uint64_t tick(void *context, uint64_t now_ns)
{
	struct dumps *dumps = context;

	take_orders(dumps, now_ns);
	if (dumps->wanted && now_ns >= dumps->retry_ns) {
		try_wanted(dumps, now_ns);
		dumps->retry_ns = clock__monotonic_ns() + RETRY_NS;
	}
	if (!dumps->wanted) {
		ticker__free(dumps->catcher);
		dumps->catcher = NULL;
		return LOOP_NEVER;
	}
	if (!dumps->catcher)
		ticker__new(bpf_program__fd(dumps->skeleton->progs.sample), TICK_DUMP, CATCH_HZ,
			    &dumps->catcher);
	return dumps->retry_ns;
}

/* Finds or adds it. NULL when out of memory. */
static struct order *order_of(struct dumps *dumps, const char *id, uint32_t pid)
{
	struct order added = { .pid = pid };

	vector__each(order, &dumps->orders)
		if (order->pid == pid && !strcmp(order->id, id))
			return order;
	snprintf(added.id, sizeof(added.id), "%s", id);
	if (vector__push(&dumps->orders, added))
		return NULL;
	return &dumps->orders.items[dumps->orders.count - 1];
}

static bool dump(void *context, struct process *process, struct capture *capture, bool force)
{
	struct dumps *dumps = context;
	struct order *order = order_of(dumps, capture->request->id, process->pid);
	uint64_t now_ns = clock__monotonic_ns();
	struct wanted *wanted, *next;

	if (!order) {
		capture__warn(capture, "process %u is missing: out of memory", process->pid);
		return true;
	}
	order->asked_ns = now_ns;
	if (!order->listed && !force)
		return false;
	if (force) {
		take_orders(dumps, now_ns);
		try_wanted(dumps, now_ns);
	}
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow uthash */
	HASH_ITER(hh, dumps->wanted, wanted, next) {
		if (wanted->thread.header.pid != process->pid)
			continue;
		if (!force)
			return false;
		capture__warn(capture, "the stack of thread %u could not be taken in time",
			      wanted->tid);
		report(dumps, process, &wanted->thread.header, wanted->thread.state, NULL);
		forget(dumps, wanted);
	}
	return true;
}

int dumps__new(const struct pipeline_parts *parts, struct control *control,
	       struct thread_listing *listing, struct dumps **out)
{
	struct dumps *dumps = malloc(sizeof(*dumps));
	const struct loop_module module = { .tick = tick, .context = dumps };
	const struct capture_source source = { .dump = dump, .context = dumps };

	if (!dumps)
		return -ENOMEM;
	*dumps = (struct dumps){ parts, kernel__skeleton(parts->kernel), .listing = listing };
	*out = dumps;
	kernel__handle(parts->kernel, RECORD_THREAD_DUMP, on_caught, dumps);
	return loop__add(parts->loop, &module) || control__add_source(control, &source) ? -ENOMEM
											: 0;
}

void dumps__free(struct dumps *dumps)
{
	if (!dumps)
		return;
	ticker__free(dumps->catcher);
	HASH_RELEASE_ALL(dumps->wanted, free);
	vector__free(&dumps->orders);
	free(dumps);
}
