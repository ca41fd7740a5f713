#include "agent/overhead/overhead.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "agent/overhead/throttle.h"
#include "common/clock.h"
#include "common/hash.h"
#include "common/log.h"
#include "lockstep.skel.h"

#define COLLECT_INTERVAL_NS (2 * NS_PER_S)
#define BATCH_THREADS 256
/* The library names its own threads, and could invent any number. */
#define MAX_THREADS 4096

struct steady_costs {
	uint64_t fixed_ns, sampling_ns, wait_stacks_ns, wait_stack_charges;
};

struct thread_account {
	uint32_t tid;
	uint64_t ns[COST_SOURCE_COUNT]; /* not yet reported */
	struct steady_costs steady;     /* since the last review */
	struct thread_pace pace;
	bool is_paced; /* it is in thread_paces */
	UT_hash_handle hh;
};

struct account {
	struct thread_account *threads;
	uint64_t reported_ns, reviewed_ns;
	double steady_share, reported_share;
	bool was_over, warned;
};

struct overhead {
	struct pipeline_parts parts;
	struct throttle_options throttle;
	struct lockstep_bpf *skeleton;
	uint64_t collected_ns, reviewed_ns;
};

static uint64_t steady_ns(const struct steady_costs *costs)
{
	return costs->fixed_ns + costs->sampling_ns + costs->wait_stacks_ns;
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
	if (source == COST_SAMPLING)
		thread->steady.sampling_ns += ns;
	else if (source == COST_WAIT_STACKS)
		thread->steady.wait_stacks_ns += ns;
	else if (source == COST_WAITS || source == COST_MAPPINGS || source == COST_COLLECTIVES)
		thread->steady.fixed_ns += ns;
}

double overhead__steady_share(const struct process *process)
{
	const struct account *account = process->slots[PROCESS_SLOT_OVERHEAD];

	return account ? account->steady_share : 0;
}

static void book(const struct overhead *overhead, const struct thread_cost *cost)
{
	struct process *process = processes__find(overhead->parts.processes, cost->pid);
	struct account *account = process ? process->slots[PROCESS_SLOT_OVERHEAD] : NULL;
	struct thread_account *thread;

	if (!account)
		return;
	for (int source = 0; source < COST_SOURCE_COUNT; source++)
		overhead__charge(process, cost->tid, source, cost->ns[source]);
	HASH_FIND(hh, account->threads, &cost->tid, sizeof(cost->tid), thread);
	if (thread)
		thread->steady.wait_stack_charges += cost->wait_stack_charges;
}

double overhead__reported_share(const struct process *process)
{
	const struct account *account = process->slots[PROCESS_SLOT_OVERHEAD];

	return account ? account->reported_share : 0;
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

		err = bpf_map_lookup_and_delete_batch(
			bpf_map__fd(overhead->skeleton->maps.thread_costs), from, &position, tids,
			costs, &count, NULL);
		if (err && err != -ENOENT) {
			recorder__lose(overhead->parts.recorder, NULL, LOSS_COSTS_DROPPED,
				       LOSS_UNKNOWN);
			return;
		}
		for (uint32_t i = 0; i < count; i++)
			book(overhead, &costs[i]);
	}
}

static void set_pace(const struct overhead *overhead, struct thread_account *thread, bool wanted)
{
	int fd = bpf_map__fd(overhead->skeleton->maps.thread_paces);
	bool is_paced = wanted && !bpf_map_update_elem(fd, &thread->tid, &thread->pace, BPF_ANY);

	if (thread->is_paced && !is_paced)
		bpf_map_delete_elem(fd, &thread->tid);
	if (thread->is_paced != is_paced)
		overhead->skeleton->bss->thread_pace_count += is_paced ? 1 : -1;
	thread->is_paced = is_paced;
}

static void govern(const struct overhead *overhead, const struct process *process,
		   struct thread_account *thread, uint64_t span_ns)
{
	const struct steady_costs *costs = &thread->steady;
	uint32_t every = thread->is_paced ? thread->pace.sample_every : 1;
	const struct thread_load load = {
		.fixed = (double)costs->fixed_ns / (double)span_ns,
		.sampling = (double)costs->sampling_ns * every / (double)span_ns,
		.wait_stacks = (double)costs->wait_stacks_ns / (double)span_ns,
		.has_windows = process->slots[PROCESS_SLOT_GPU] != NULL,
		.wait_stack_ns = 2.0 * (double)costs->wait_stacks_ns /
				 (double)MAX(costs->wait_stack_charges, 1),
	};
	bool was_paced = thread->is_paced;

	set_pace(overhead, thread, throttle__pace(&overhead->throttle, &load, &thread->pace));
	if (thread->is_paced && !was_paced)
		log_debug(
			"overhead: thread %u gets one sample in %u, and a wait's stack in %llu ms",
			thread->tid, thread->pace.sample_every,
			thread->pace.wait_interval_ns / NS_PER_MS);
}

/* Only what the throttle cannot lower is worth a warning, and only if it lasts. */
static void warn_of_excess(const struct overhead *overhead, const struct process *process,
			   const struct steady_costs *costs, uint64_t span_ns)
{
	struct account *account = process->slots[PROCESS_SLOT_OVERHEAD];
	uint64_t chosen_ns = overhead->throttle.keep_rate ? costs->sampling_ns : 0;
	double share = (double)(costs->fixed_ns + chosen_ns) / (double)span_ns;
	bool is_over = share > overhead->parts.budget;

	if (is_over && account->was_over && !account->warned) {
		log_warn_limited(
			"overhead: %s %.2f%% of a thread of process %u, more than "
			"--overhead-budget; %s, or raise the budget",
			chosen_ns > costs->fixed_ns ? "sampling takes" : "timing every wait takes",
			100 * share, process->pid,
			chosen_ns > costs->fixed_ns ? "lower --hz" : "give the agent --no-offcpu");
		account->warned = true;
	}
	account->was_over = is_over;
}

static void review(const struct overhead *overhead, const struct process *process, uint64_t now_ns)
{
	struct account *account = process->slots[PROCESS_SLOT_OVERHEAD];
	struct steady_costs busiest = { 0 };
	uint64_t shared_ns = 0, span_ns;

	if (!account || now_ns < account->reviewed_ns + COLLECT_INTERVAL_NS / 2)
		return;
	span_ns = now_ns - account->reviewed_ns;
	for (struct thread_account *thread = account->threads; thread; thread = thread->hh.next) {
		if (thread->tid == OVERHEAD_ANY_THREAD) {
			shared_ns = steady_ns(&thread->steady);
		} else {
			govern(overhead, process, thread, span_ns);
			if (steady_ns(&thread->steady) > steady_ns(&busiest))
				busiest = thread->steady;
		}
		thread->steady = (struct steady_costs){ 0 };
	}
	account->steady_share = (double)(shared_ns + steady_ns(&busiest)) / (double)span_ns;
	account->reviewed_ns = now_ns;
	warn_of_excess(overhead, process, &busiest, span_ns);
}

static void record(const struct overhead *overhead, const struct process *process, uint32_t tid,
		   struct event event)
{
	event.flags = EVENT_PROFILE_ONLY;
	event.thread =
		pool__thread(overhead->parts.pool, process->subject, tid, process->subject->name);
	recorder__add(overhead->parts.recorder, &event);
}

static uint64_t busiest_unreported_ns(const struct account *account)
{
	uint64_t shared_ns = 0, most_ns = 0;

	for (struct thread_account *thread = account->threads; thread; thread = thread->hh.next) {
		uint64_t ns = 0;

		for (int source = 0; source < COST_SOURCE_COUNT; source++)
			ns += source == COST_CAPTURE ? 0 : thread->ns[source];
		if (thread->tid == OVERHEAD_ANY_THREAD)
			shared_ns = ns;
		else
			most_ns = MAX(most_ns, ns);
	}
	return shared_ns + most_ns;
}

/* A process that cost nothing is left out, so that an idle one sends no message. */
static void report(const struct overhead *overhead, const struct process *process, uint64_t now_ns)
{
	struct account *account = process->slots[PROCESS_SLOT_OVERHEAD];
	struct thread_account *thread, *next;
	bool any = false;

	if (!account)
		return;
	if (now_ns > account->reported_ns)
		account->reported_share = (double)busiest_unreported_ns(account) /
					  (double)(now_ns - account->reported_ns);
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
		if (!steady_ns(&thread->steady) && !thread->is_paced) {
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
	for (struct thread_account *thread = account->threads; thread; thread = thread->hh.next)
		set_pace(overhead, thread, false);
	HASH_RELEASE_ALL(account->threads, free);
	free(account);
	process->slots[PROCESS_SLOT_OVERHEAD] = NULL;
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

int overhead__new(const struct pipeline_parts *parts, bool keep_rate, struct overhead **out)
{
	struct overhead *overhead = calloc(1, sizeof(*overhead));

	if (!overhead)
		return -ENOMEM;
	*overhead = (struct overhead){ .parts = *parts,
				       .throttle = { parts->budget, keep_rate },
				       .skeleton = kernel__skeleton(parts->kernel) };
	if (processes__observe(parts->processes,
			       &(struct process_observer){ .on_start = on_start,
							   .on_exit = on_process_exit,
							   .context = overhead }) ||
	    loop__add(parts->loop, &(struct loop_module){ NULL, tick, flush, NULL, overhead })) {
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
