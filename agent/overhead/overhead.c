#include "agent/overhead/overhead.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "bpf/cost_records.h"
#include "common/clock.h"
#include "common/hash.h"
#include "common/log.h"
#include "lockstep.skel.h"

#define COLLECT_INTERVAL_NS (2 * NS_PER_S)
#define BATCH_THREADS 256
/* The library names its own threads, and could invent any number. */
#define MAX_THREADS 4096

struct thread_account {
	uint32_t tid;
	uint64_t ns[COST_SOURCE_COUNT]; /* not yet reported */
	uint64_t steady_ns;             /* since the last review */
	UT_hash_handle hh;
};

struct account {
	struct thread_account *threads;
	uint64_t reported_ns, reviewed_ns;
	double steady_share;
	bool warned;
};

struct overhead {
	struct pipeline_parts parts;
	int costs_fd;
	uint64_t collected_ns, reviewed_ns;
};

static bool is_steady(enum cost_source source)
{
	return source == COST_SAMPLING || source == COST_WAITS || source == COST_COLLECTIVES;
}

static struct thread_account *thread_of(struct account *account, uint32_t tid)
{
	struct thread_account *thread;

	HASH_FIND(hh, account->threads, &tid, sizeof(tid), thread);
	if (thread)
		return thread;
	thread = calloc(1, sizeof(*thread));
	if (!thread)
		return NULL;
	thread->tid = tid;
	HASH_ADD(hh, account->threads, tid, sizeof(tid), thread);
	if (thread->hh.tbl)
		return thread;
	free(thread);
	return NULL;
}

void overhead__charge(struct process *process, uint32_t tid, enum cost_source source, uint64_t ns)
{
	struct account *account = process->slots[PROCESS_SLOT_OVERHEAD];
	struct thread_account *thread;

	if (!account || !ns)
		return;
	thread = thread_of(account,
			   HASH_COUNT(account->threads) < MAX_THREADS ? tid : OVERHEAD_ANY_THREAD);
	if (!thread)
		return;
	thread->ns[source] += ns;
	if (is_steady(source))
		thread->steady_ns += ns;
}

double overhead__steady_share(const struct process *process)
{
	const struct account *account = process->slots[PROCESS_SLOT_OVERHEAD];

	return account ? account->steady_share : 0;
}

/* Moves what BPF has booked into the accounts. */
static void collect(struct overhead *overhead)
{
	struct thread_cost costs[BATCH_THREADS];
	uint32_t tids[BATCH_THREADS], position;
	void *from = NULL;
	int err = 0;

	overhead->collected_ns = clock__monotonic_ns();
	for (; !err; from = &position) {
		uint32_t count = BATCH_THREADS;

		err = bpf_map_lookup_and_delete_batch(overhead->costs_fd, from, &position, tids,
						      costs, &count, NULL);
		if (err && err != -ENOENT) {
			recorder__lose(overhead->parts.recorder, NULL, LOSS_COSTS_DROPPED,
				       LOSS_UNKNOWN);
			return;
		}
		for (const struct thread_cost *cost = costs; cost < costs + count; cost++) {
			struct process *process =
				processes__find(overhead->parts.processes, cost->pid);

			for (int source = 0; process && source < COST_SOURCE_COUNT; source++)
				overhead__charge(process, cost->tid, source, cost->ns[source]);
		}
	}
}

static void review(const struct overhead *overhead, const struct process *process, uint64_t now_ns)
{
	struct account *account = process->slots[PROCESS_SLOT_OVERHEAD];
	uint64_t shared_ns = 0, most_ns = 0;
	bool was_over;

	if (!account || now_ns < account->reviewed_ns + COLLECT_INTERVAL_NS / 2)
		return;
	for (struct thread_account *thread = account->threads; thread; thread = thread->hh.next) {
		if (thread->tid == OVERHEAD_ANY_THREAD)
			shared_ns = thread->steady_ns;
		else
			most_ns = MAX(most_ns, thread->steady_ns);
		thread->steady_ns = 0;
	}
	was_over = account->steady_share > overhead->parts.budget;
	account->steady_share =
		(double)(shared_ns + most_ns) / (double)(now_ns - account->reviewed_ns);
	account->reviewed_ns = now_ns;
	if (was_over && account->steady_share > overhead->parts.budget && !account->warned) {
		log_warn_limited(
			"overhead: sampling and waits take %.2f%% of a thread of process %u, "
			"more than --overhead-budget; lower --hz or raise the budget",
			100 * account->steady_share, process->pid);
		account->warned = true;
	}
}

static void record(const struct overhead *overhead, const struct process *process, uint32_t tid,
		   struct event event)
{
	event.flags = EVENT_PROFILE_ONLY;
	event.thread =
		pool__thread(overhead->parts.pool, process->subject, tid, process->subject->name);
	recorder__add(overhead->parts.recorder, &event);
}

/* A process that cost nothing is left out, so that an idle one sends no message. */
static void report(const struct overhead *overhead, const struct process *process, uint64_t now_ns)
{
	struct account *account = process->slots[PROCESS_SLOT_OVERHEAD];
	struct thread_account *thread, *next;
	bool any = false;

	if (!account)
		return;
	HASH_ITER(hh, account->threads, thread, next) {
		for (int source = 0; source < COST_SOURCE_COUNT; source++) {
			if (!thread->ns[source])
				continue;
			record(overhead, process, thread->tid,
			       (struct event){ .kind = WIRE__KIND__KIND_OVERHEAD,
					       .name = pool__string(overhead->parts.pool,
								    cost_source__name(source)),
					       .duration_ns = thread->ns[source] });
			thread->ns[source] = 0;
			any = true;
		}
		if (!thread->steady_ns) {
			/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow uthash */
			HASH_DEL(account->threads, thread);
			free(thread);
		}
	}
	now_ns = MAX(process->ended_ns ?: now_ns, account->reported_ns);
	if (any)
		record(overhead, process, 0,
		       (struct event){ .kind = WIRE__KIND__KIND_OBSERVED,
				       .duration_ns = now_ns - account->reported_ns });
	account->reported_ns = now_ns;
}

static void on_start(void *context, struct process *process, UNUSED struct process *parent)
{
	const struct overhead *overhead = context;
	struct account *account = calloc(1, sizeof(*account));

	if (account)
		account->reported_ns = account->reviewed_ns = clock__monotonic_ns();
	else
		recorder__lose(overhead->parts.recorder, process->subject, LOSS_COSTS_DROPPED,
			       LOSS_UNKNOWN);
	process->slots[PROCESS_SLOT_OVERHEAD] = account;
}

static void on_process_exit(void *context, struct process *process)
{
	struct account *account = process->slots[PROCESS_SLOT_OVERHEAD];
	struct overhead *overhead = context;

	if (!account)
		return;
	if (overhead->collected_ns < process->ended_ns)
		collect(overhead);
	report(overhead, process, clock__monotonic_ns());
	HASH_RELEASE_ALL(account->threads, free);
	free(account);
	process->slots[PROCESS_SLOT_OVERHEAD] = NULL;
}

static int start(void *context)
{
	struct overhead *overhead = context;

	overhead->costs_fd =
		bpf_map__fd(kernel__skeleton(overhead->parts.kernel)->maps.thread_costs);
	return 0;
}

static uint64_t tick(void *context, uint64_t now_ns)
{
	struct overhead *overhead = context;
	const struct processes *processes = overhead->parts.processes;

	if (now_ns >= overhead->reviewed_ns + COLLECT_INTERVAL_NS) {
		collect(overhead);
		for (const struct process *process = processes__next(processes, NULL); process;
		     process = processes__next(processes, process))
			review(overhead, process, now_ns);
		overhead->reviewed_ns = now_ns;
	}
	return overhead->reviewed_ns + COLLECT_INTERVAL_NS;
}

static void flush(void *context, uint64_t now_ns)
{
	struct overhead *overhead = context;
	const struct processes *processes = overhead->parts.processes;

	collect(overhead);
	for (const struct process *process = processes__next(processes, NULL); process;
	     process = processes__next(processes, process))
		report(overhead, process, now_ns);
}

int overhead__new(const struct pipeline_parts *parts, struct overhead **out)
{
	struct overhead *overhead = calloc(1, sizeof(*overhead));

	if (!overhead)
		return -ENOMEM;
	*overhead = (struct overhead){ .parts = *parts, .costs_fd = -1 };
	if (processes__observe(parts->processes,
			       &(struct process_observer){ .on_start = on_start,
							   .on_exit = on_process_exit,
							   .context = overhead }) ||
	    loop__add(parts->loop, &(struct loop_module){ start, tick, flush, NULL, overhead })) {
		free(overhead);
		return -ENOMEM;
	}
	*out = overhead;
	return 0;
}

void overhead__free(struct overhead *overhead)
{
	free(overhead);
}
