#include "agent/collectives/transfers.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "common/clock.h"
#include "common/macros.h"

/* How long a call waits for a kernel in the device's queue, and how many do. */
#define PLAN_PATIENCE_NS (30 * NS_PER_S)
#define MAX_PLANS 16384
/* The plugin reports a call only after the launch, and the thread can be held up in between. */
#define KERNEL_PATIENCE_NS (2 * NS_PER_S)
#define MAX_KERNELS 16384
/* How far back a thread's previous plan is looked for. */
#define MAX_LOOK_BACK 64

/* The calls that share a kernel. */
struct transfer_plan {
	const struct thread *thread;
	const char *operation, *detail; /* the detail is the first call's */
	uint64_t from_ns, until_ns, called_ns;
	uint64_t bytes, received_bytes;
	int64_t sequence;
	bool fused, unfinished;
	bool ambiguous; /* a group over several communicators, which has a kernel for each */
	struct transfer_plan *prev, *next;
};

struct transfer_kernel {
	struct event event;
	uint64_t launch_ns;
	struct transfer_kernel *prev, *next;
};

static void remove_plan(struct transfers *transfers, struct transfer_plan *plan)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it cannot follow utlist's lists */
	DL_DELETE(transfers->plans, plan);
	transfers->plan_count--;
	pool__drop(plan->thread);
	pool__drop(plan->operation);
	pool__drop(plan->detail);
	free(plan);
}

static void remove_kernel(struct transfers *transfers, struct transfer_kernel *kernel)
{
	DL_DELETE(transfers->kernels, kernel);
	transfers->kernel_count--;
	event__drop(&kernel->event);
	free(kernel);
}

static struct transfer_plan *latest_plan(const struct transfers *transfers, uint32_t tid)
{
	struct transfer_plan *plan = transfers->plans;

	for (int i = 0; plan && i < MAX_LOOK_BACK; i++, plan = plan->next)
		if (plan->thread->tid == tid)
			return plan;
	return NULL;
}

static void add_bytes(struct transfer_plan *plan, const struct event *event)
{
	*(strcmp(event->name, "Recv") ? &plan->bytes : &plan->received_bytes) += event->bytes;
}

static void fuse(struct transfers *transfers, struct transfer_plan *plan,
		 const struct collective_call *call, const struct event *event)
{
	bool pairwise =
		collective__is_pairwise(plan->operation) && collective__is_pairwise(event->name);

	plan->fused = true;
	plan->unfinished = call->more_follow;
	plan->ambiguous |=
		plan->detail != event->detail && !strstr(plan->detail, call->detail.communicator);
	add_bytes(plan, event);
	if (plan->operation != event->name) {
		const char *both = pool__string(transfers->pool, pairwise ? "SendRecv" : "Group");

		plan->ambiguous |= !both;
		pool__hold(both ?: plan->operation);
		pool__drop(plan->operation);
		plan->operation = both ?: plan->operation;
	}
}

void transfers__add_call(struct transfers *transfers, const struct collective_call *call,
			 const struct event *event)
{
	struct transfer_plan *plan = latest_plan(transfers, call->thread->tid);

	if (!call->launch_from_ns || !event->detail)
		return;
	if (plan && plan->from_ns == call->launch_from_ns) {
		fuse(transfers, plan, call, event);
		return;
	}
	if (plan)
		plan->until_ns = MIN(plan->until_ns, call->launch_from_ns - 1);
	plan = malloc(sizeof(*plan));
	if (!plan)
		return;
	*plan = (struct transfer_plan){ .thread = call->thread,
					.operation = event->name,
					.detail = event->detail,
					.from_ns = call->launch_from_ns,
					.until_ns = call->launch_until_ns,
					.called_ns = call->time_ns,
					.sequence = call->sequence,
					.unfinished = call->more_follow };
	add_bytes(plan, event);
	pool__hold(plan->thread);
	pool__hold(plan->operation);
	pool__hold(plan->detail);
	DL_PREPEND(transfers->plans, plan);
	if (++transfers->plan_count > MAX_PLANS)
		remove_plan(transfers, transfers->plans->prev);
}

void transfers__add_kernel(struct transfers *transfers, const struct event *event,
			   uint64_t launch_ns)
{
	/* A graph's kernels share one launch, which says nothing of the calls that they were. */
	struct transfer_kernel *kernel = event->graph ? NULL : malloc(sizeof(*kernel));

	if (!kernel)
		return;
	*kernel = (struct transfer_kernel){ .event = *event, .launch_ns = launch_ns };
	event__hold(event);
	DL_APPEND(transfers->kernels, kernel);
	if (++transfers->kernel_count > MAX_KERNELS)
		remove_kernel(transfers, transfers->kernels);
}

/* Several calls have no one peer. */
static const char *fused_detail(struct pool *pool, const char *first)
{
	struct collective_detail detail = collective_detail__read(first);
	char text[COLLECTIVE_DETAIL_BYTES];

	detail.peer = -1;
	collective_detail__write(&detail, text);
	return pool__string(pool, text);
}

static void record(const struct transfers *transfers, const struct transfer_plan *plan,
		   const struct event *kernel)
{
	const struct event transfer = {
		.kind = WIRE__KIND__KIND_TRANSFER,
		.thread = kernel->thread,
		.action = kernel->action,
		.name = plan->operation,
		.detail = plan->fused ? fused_detail(transfers->pool, plan->detail) : plan->detail,
		.start_ns = kernel->start_ns,
		.duration_ns = kernel->duration_ns,
		.number = plan->sequence,
		.correlation = kernel->correlation,
		/* The two directions do not share a link. */
		.bytes = MAX(plan->bytes, plan->received_bytes),
	};

	recorder__add(transfers->recorder, &transfer);
}

/* Kernels come nearly in order, so the search starts where the last one ended. */
static struct transfer_plan *find_plan(struct transfer_plan **cursor,
				       const struct transfer_plan *latest,
				       const struct transfer_kernel *kernel)
{
	struct transfer_plan *plan = *cursor;
	int beyond = 0;

	while (plan->next && plan->from_ns > kernel->launch_ns)
		plan = plan->next;
	while (plan != latest && plan->prev->from_ns <= kernel->launch_ns)
		plan = plan->prev;
	*cursor = plan;
	/* Threads interleave, so the order is not exact. */
	for (int i = 0; i < MAX_LOOK_BACK && plan != latest; i++)
		plan = plan->prev;
	for (; plan && beyond < 2 * MAX_LOOK_BACK; plan = plan->next, beyond++)
		if (plan->thread->tid == kernel->event.thread->tid &&
		    plan->from_ns <= kernel->launch_ns && kernel->launch_ns <= plan->until_ns)
			return plan->unfinished ? NULL : plan;
	return NULL;
}

static void remove_old_plans(struct transfers *transfers, uint64_t now_ns)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow utlist's lists */
	while (transfers->plans && transfers->plans->prev->called_ns + PLAN_PATIENCE_NS < now_ns)
		remove_plan(transfers, transfers->plans->prev);
}

void transfers__join(struct transfers *transfers, uint64_t complete_ns)
{
	struct transfer_plan *cursor = transfers->plans;
	struct transfer_kernel *kernel, *next;

	DL_FOREACH_SAFE(transfers->kernels, kernel, next) {
		struct transfer_plan *plan = NULL;

		if (cursor && kernel->launch_ns < complete_ns)
			plan = find_plan(&cursor, transfers->plans, kernel);
		if (plan && !plan->ambiguous)
			record(transfers, plan, &kernel->event);
		if (plan || kernel->launch_ns + KERNEL_PATIENCE_NS < complete_ns)
			remove_kernel(transfers, kernel);
		if (plan) {
			cursor = plan->next ?: plan == transfers->plans ? NULL : plan->prev;
			remove_plan(transfers, plan);
		}
	}
	remove_old_plans(transfers, complete_ns);
}

bool transfers__has_tried_all(const struct transfers *transfers, uint64_t complete_ns)
{
	const struct transfer_kernel *kernel;

	DL_FOREACH(transfers->kernels, kernel)
		if (kernel->launch_ns >= complete_ns)
			return false;
	return true;
}

void transfers__note_gap(struct transfers *transfers, uint64_t time_ns)
{
	struct transfer_plan *plan;

	DL_FOREACH(transfers->plans, plan)
		if (plan->until_ns == LAUNCH_ANY_TIME)
			plan->until_ns = time_ns;
}

void transfers__clear(struct transfers *transfers)
{
	while (transfers->plans)
		remove_plan(transfers, transfers->plans);
	while (transfers->kernels)
		remove_kernel(transfers, transfers->kernels);
}
