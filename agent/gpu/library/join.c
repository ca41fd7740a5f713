#include "agent/gpu/library/join.h"

#include <stdlib.h>

#include <utlist.h>

#include "common/clock.h"
#include "common/hash.h"

#define MAX_LAUNCHES (1 << 17)
#define MAX_WAITING (1 << 16)
/* How long a launch is remembered, for work that sits in a device's queue. */
#define MEMORY_NS (60 * NS_PER_S)

#define REPLACE(field, value) (pool__hold(value), pool__drop(field), (field) = (value))

struct launch {
	uint64_t correlation;
	uint64_t first_seen_ns, start_ns;
	const struct thread *thread;
	const char *action;
	const struct stack *stack;
	uint64_t spent_ns;
	uint32_t stack_weight;
	bool arrived, stack_arrived, handed_on, many, matched;
	UT_hash_handle hh;
};

struct waiting {
	struct gpu_event item;
	uint64_t since_ns;
	struct waiting *prev, *next;
};

struct join {
	gpu_event_sink sink;
	void *context;
	struct launch *launches; /* oldest first */
	struct waiting *waiting; /* likewise */
	size_t waiting_count;
	uint64_t latest; /* the highest correlation so far */
};

struct join *join__new(gpu_event_sink sink, void *context)
{
	struct join *join = calloc(1, sizeof(*join));

	if (!join)
		return NULL;
	join->sink = sink;
	join->context = context;
	return join;
}

/* The correlation nearest to the latest one that ends in these 32 bits. */
static uint64_t widen(struct join *join, uint32_t id)
{
	int64_t distance = (int32_t)(id - (uint32_t)join->latest);

	if (!join->latest || (int64_t)join->latest + distance < 0) {
		join->latest = join->latest ?: id;
		return id;
	}
	if (distance < 0)
		return join->latest + distance;
	join->latest += distance;
	return join->latest;
}

static struct launch *find(const struct join *join, uint64_t correlation)
{
	struct launch *launch;

	HASH_FIND(hh, join->launches, &correlation, sizeof(correlation), launch);
	return launch;
}

static void free_launch(struct launch *launch)
{
	pool__drop(launch->thread);
	pool__drop(launch->action);
	pool__drop(launch->stack);
	free(launch);
}

static void forget(struct join *join, struct launch *launch)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow uthash's lists */
	HASH_DEL(join->launches, launch);
	free_launch(launch);
}

/* A launch that was handed on is over: the same id again is a new one. NULL when out of memory. */
static struct launch *find_or_add(struct join *join, uint64_t correlation, uint64_t now_ns)
{
	struct launch *launch = find(join, correlation);

	if (launch && !launch->handed_on)
		return launch;
	if (launch)
		forget(join, launch);
	else if (HASH_COUNT(join->launches) >= MAX_LAUNCHES)
		forget(join, join->launches);
	launch = calloc(1, sizeof(*launch));
	if (!launch)
		return NULL;
	launch->correlation = correlation;
	launch->first_seen_ns = now_ns;
	HASH_ADD(hh, join->launches, correlation, sizeof(correlation), launch);
	if (!launch->hh.tbl) {
		free(launch);
		return NULL;
	}
	return launch;
}

static bool is_complete(const struct launch *launch)
{
	return launch && launch->arrived && (launch->stack_arrived || !launch->stack_weight);
}

static void hand_on(struct join *join, struct gpu_event item, struct launch *launch)
{
	bool is_launch = item.event.kind == WIRE__KIND__KIND_LAUNCH;

	if (launch) {
		item.event.thread = launch->thread;
		item.event.action = launch->action;
		item.event.stack = launch->stack;
		item.spent_ns = launch->spent_ns;
		if (is_launch) {
			launch->handed_on = true;
		} else {
			item.stack_weight = launch->stack_weight;
			item.launch_ns = launch->start_ns;
			launch->matched = true;
		}
	}
	join->sink(join->context, &item);
	if (launch && launch->handed_on && launch->matched && !launch->many)
		forget(join, launch);
}

static void remove_oldest(struct join *join)
{
	struct waiting *oldest = join->waiting;

	DL_DELETE(join->waiting, oldest);
	join->waiting_count--;
	event__drop(&oldest->item.event);
	free(oldest);
}

static void release_oldest(struct join *join)
{
	hand_on(join, join->waiting->item, find(join, join->waiting->item.event.correlation));
	remove_oldest(join);
}

static void add_event(struct join *join, const struct gpu_event *item, struct launch *launch,
		      uint64_t now_ns)
{
	struct waiting *waiting = is_complete(launch) ? NULL : malloc(sizeof(*waiting));

	if (!waiting) {
		hand_on(join, *item, launch);
		return;
	}
	*waiting = (struct waiting){ .item = *item, .since_ns = now_ns };
	event__hold(&item->event);
	DL_APPEND(join->waiting, waiting);
	if (++join->waiting_count > MAX_WAITING)
		release_oldest(join);
}

void join__add_stack(struct join *join, uint32_t id, const struct thread *thread,
		     const struct stack *stack, uint64_t now_ns)
{
	struct launch *launch = find_or_add(join, widen(join, id), now_ns);

	if (!launch)
		return;
	REPLACE(launch->thread, thread);
	REPLACE(launch->stack, stack);
	launch->stack_arrived = true;
}

void join__add_launch(struct join *join, uint32_t id, const struct gpu_event *launch, bool many,
		      uint64_t now_ns)
{
	struct gpu_event item = *launch;
	struct launch *entry;

	item.event.correlation = widen(join, id);
	entry = find_or_add(join, item.event.correlation, now_ns);
	if (entry) {
		if (!entry->stack_arrived)
			REPLACE(entry->thread, item.event.thread);
		REPLACE(entry->action, item.event.action);
		entry->arrived = true;
		entry->start_ns = item.event.start_ns;
		entry->stack_weight = item.stack_weight;
		entry->many = many;
		entry->spent_ns = item.spent_ns;
	}
	add_event(join, &item, entry, now_ns);
}

void join__add_work(struct join *join, uint32_t id, const struct event *work, uint64_t now_ns)
{
	struct gpu_event item = { .event = *work };

	item.event.correlation = widen(join, id);
	add_event(join, &item, find(join, item.event.correlation), now_ns);
}

void join__release(struct join *join, uint64_t now_ns, bool all)
{
	struct launch *launch, *next;

	while (join->waiting && (all || now_ns >= join->waiting->since_ns + JOIN_PATIENCE_NS ||
				 is_complete(find(join, join->waiting->item.event.correlation))))
		release_oldest(join);
	HASH_ITER(hh, join->launches, launch, next) {
		if (now_ns < launch->first_seen_ns + MEMORY_NS)
			break;
		forget(join, launch);
	}
}

bool join__is_waiting(const struct join *join)
{
	return join->waiting;
}

void join__free(struct join *join)
{
	if (!join)
		return;
	while (join->waiting)
		remove_oldest(join);
	HASH_RELEASE_ALL(join->launches, free_launch);
	free(join);
}
