/* threads.bpf.c - lists the threads that are off the CPU, and those that a dump wants. */
#include "bpf/waits.h"

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_WAKING 0x200

/* The agent sets these before each listing. */
__u32 listing_mode = LISTING_WAITS;
__u64 listing_claim_before_ns = 0;

struct described_thread {
	struct listed_thread thread;
	struct stack_snapshot snapshot;
};

/* Only the agent's main thread runs the listing. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct described_thread);
} listing_scratch SEC(".maps");

/* The field's size differs between kernels, which only this macro allows for. */
static __always_inline bool is_on_cpu(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline enum thread_state state_of(struct task_struct *task)
{
	unsigned int state = task->__state;

	if (is_on_cpu(task))
		return THREAD_RUNNING;
	if (state == TASK_RUNNING || state == TASK_WAKING)
		return THREAD_RUNNABLE;
	if (state & TASK_STOPPED_OR_TRACED)
		return THREAD_STOPPED;
	return state & TASK_UNINTERRUPTIBLE ? THREAD_UNINTERRUPTIBLE : THREAD_BLOCKED;
}

static __always_inline __u64 switches_of(struct task_struct *task)
{
	return BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
}

/* A wait that began before the agent did, or outside the scope, counts from now and is claimed. */
static __always_inline struct thread_waits *adopt(struct task_struct *task,
						  const struct listed_thread *thread)
{
	struct thread_waits *waits = thread_waits__add(task);
	__u64 since_ns = thread->header.time_ns | WAIT_CLAIMED;

	if (!waits)
		return NULL;
	if (BPF_CORE_READ(task, flags) & PF_EXITING) {
		thread_waits__forget(task);
		return NULL;
	}
	if (__sync_val_compare_and_swap(&waits->since_ns, 0, since_ns))
		return waits;
	waits->site = waits__site(task);
	waits->woken_ns = thread->state == THREAD_RUNNABLE ? since_ns : 0;
	if (!is_on_cpu(task) && switches_of(task) == thread->switches)
		return waits;
	__sync_val_compare_and_swap(&waits->since_ns, since_ns, 0);
	return NULL;
}

/* Returns NULL unless the thread is in a wait that is now claimed. */
static __always_inline struct thread_waits *claim(struct task_struct *task,
						  struct listed_thread *thread)
{
	struct thread_waits *waits = thread_waits__find(task) ?: adopt(task, thread);
	__u64 since_ns;

	if (!waits)
		return NULL;
	since_ns = *(volatile __u64 *)&waits->since_ns;
	if (!since_ns || (!(since_ns & WAIT_CLAIMED) && since_ns >= listing_claim_before_ns))
		return NULL;
	thread->times.start_ns = since_ns & ~WAIT_CLAIMED;
	thread->times.woken_ns = waits->woken_ns;
	if (__sync_val_compare_and_swap(&waits->since_ns, since_ns, since_ns | WAIT_CLAIMED) !=
	    since_ns)
		return NULL;
	return waits;
}

static __always_inline long write_described(struct seq_file *out, struct described_thread *entry,
					    struct task_struct *task)
{
	struct stack_snapshot *snapshot = &entry->snapshot;
	long bytes = bpf_get_task_stack(task, snapshot->kernel_addresses,
					sizeof(snapshot->kernel_addresses), 0);

	snapshot->kernel_frames = bytes > 0 ? (__u64)bytes / 8 : 0;
	snapshot__locate(snapshot, task);
	entry->thread.header.snapshot_offset = sizeof(entry->thread);
	return bpf_seq_write(out, entry, sizeof(*entry));
}

/* When its buffer is full, the kernel drops the output and runs this again for the same task. */
SEC("iter/task")
int list_threads(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct described_thread *entry;
	struct thread_waits *waits = NULL;
	struct listed_thread *thread;
	bool describe = false;
	__u32 zero = 0;

	entry = bpf_map_lookup_elem(&listing_scratch, &zero);
	if (!entry || !task || (task->flags & PF_EXITING) || !task_in_scope(task))
		return 0;
	thread = &entry->thread;
	record__init(&thread->header, RECORD_THREAD_DUMP, task);
	thread->task = (__u64)task;
	thread->switches = switches_of(task);
	thread->state = state_of(task);
	if (listing_mode == LISTING_WAITS || listing_mode == LISTING_ADOPT) {
		waits = thread->state == THREAD_RUNNING ? NULL : claim(task, thread);
		if (!waits || listing_mode == LISTING_ADOPT)
			return 0;
		describe = waits->described_ns != thread->times.start_ns;
	} else if (listing_mode == LISTING_WANTED) {
		if (!bpf_map_lookup_elem(&dump_wanted, &thread->header.tid))
			return 0;
		describe = thread->state != THREAD_RUNNING;
	}
	if (!describe)
		bpf_seq_write(ctx->meta->seq, thread, sizeof(*thread));
	else if (!write_described(ctx->meta->seq, entry, task) && waits)
		waits->described_ns = thread->times.start_ns;
	return 0;
}

/*
 * The agent runs this by hand with a listed thread's `task` and `switches`. A task counts a switch
 * before it leaves its CPU, hence the order. Reading a task that has been freed does no harm.
 */
SEC("raw_tp")
int has_not_run(struct bpf_raw_tracepoint_args *ctx)
{
	struct task_struct *task = (void *)ctx->args[0];

	return !is_on_cpu(task) && switches_of(task) == ctx->args[1];
}
