/*
 * waits.bpf.c - times every wait of the threads in scope, and reports some with their stacks.
 *
 * Only the current thread's memory can be read. A quiet thread's stack is taken as each wait
 * begins. A busy thread's is taken when its system call returns: the user stack is still the same
 * then, and the wait's length is known. Any other wait, such as a preemption, must be chosen as it
 * begins.
 */
#include "bpf/waits.h"
#include "bpf/cost.h"
#include "bpf/registers_x86_64.h"

#define TIMED_ONE_IN 16

/* By then the agent may know more of the process, so a wait this long gets a second stack. */
#define SECOND_STACK_NS (50 * 1000 * 1000)

/* The agent sets these to keep the number of stacks within its budget. */
__u64 wait_intervals_ns[WAIT_PACE_COUNT] = {};
__u32 wait_captured_count = 0;

/* The processes at WAIT_PACE_CAPTURE. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u8);
} wait_captured SEC(".maps");

/* The stack that the thread on this CPU owes for its last wait. */
struct owed_stack {
	__u64 start_ns; /* 0 if none */
	__u32 site;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct owed_stack);
} wait_owed SEC(".maps");

static const struct thread_waits new_thread = {};

__hidden struct thread_waits *thread_waits__add(struct task_struct *task)
{
	struct thread_waits *waits;

	bpf_map_update_elem(&thread_waits, &task, &new_thread, BPF_NOEXIST);
	waits = thread_waits__find(task);
	if (!waits)
		counter__add(COUNTER_WAITS_DROPPED);
	return waits;
}

static __always_inline __u32 site_of(struct pt_regs *regs)
{
	return (user_place(regs) * 0x9e3779b97f4a7c15ULL) >> 32 | 1;
}

__hidden __u32 waits__site(struct task_struct *task)
{
	struct pt_regs *regs = user_registers(task);

	return syscall_will_return(regs) ? site_of(regs) : 0;
}

static __always_inline __u64 interval_ns(struct task_struct *task)
{
	if (wait_captured_count) {
		__u32 pid = task_pid(task);

		if (bpf_map_lookup_elem(&wait_captured, &pid))
			return wait_intervals_ns[WAIT_PACE_CAPTURE];
	}
	return wait_intervals_ns[WAIT_PACE_USUAL];
}

static __always_inline struct owed_stack *owed_stack(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&wait_owed, &zero);
}

/* Waits leave half of the ring to the CPU samples. */
static __always_inline bool ring_has_room(void)
{
	return bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) <
	       bpf_ringbuf_query(&records, BPF_RB_RING_SIZE) / 2;
}

/* Takes the starts of the waits. `in_place` says whether the ended one's stack is still there. */
static __always_inline void report_stack(void *ctx, enum snapshot_context context, __u64 ended_ns,
					 bool in_place, __u64 begun_ns)
{
	struct wait_stack_record record;

	record__init(&record.header, RECORD_WAIT_STACK, bpf_get_current_task_btf());
	record.ended_ns = ended_ns;
	record.begun_ns = 0;
	if (ended_ns && !in_place) {
		bpf_ringbuf_output(&records, &record, sizeof(record), BPF_RB_NO_WAKEUP);
		record.ended_ns = 0;
	}
	record.begun_ns = begun_ns;
	if (!(record.ended_ns | begun_ns))
		return;
	if (!ring_has_room() ||
	    snapshot__emit(ctx, &records, context, &record.header, sizeof(record)))
		bpf_ringbuf_output(&records, &record, sizeof(record), BPF_RB_NO_WAKEUP);
}

static __always_inline struct blind_waits *blind_of(struct thread_waits *waits)
{
	return &waits->sampler.blind[waits->blind_kind % BLIND_KIND_COUNT];
}

static __always_inline __u64 weight_at_start(struct thread_waits *waits, struct task_struct *task,
					     __u64 now_ns)
{
	__u64 interval = interval_ns(task);

	if (waits->site)
		return wait_sampler__if_saved(&waits->sampler, now_ns, interval);
	if (!waits->woken_ns)
		waits->blind_kind = BLIND_BLOCKED;
	else if ((long)syscall_number(user_registers(task)) < 0)
		waits->blind_kind = BLIND_PREEMPTED;
	else
		waits->blind_kind = BLIND_PREEMPTED_AFTER_CALL;
	return wait_sampler__takes_blind(&waits->sampler, blind_of(waits), now_ns, interval)
		       ? WAIT_WEIGHT_ONE
		       : 0;
}

/* Returns the wait's start if its stack must be taken now, or else 0. */
static __always_inline __u64 begin_wait(struct task_struct *task, bool preempted)
{
	struct thread_waits *waits;
	__u64 now_ns;

	if (task->flags & PF_EXITING) {
		thread_waits__forget(task);
		return 0;
	}
	if (!task_in_scope(task))
		return 0;
	waits = thread_waits__find(task) ?: thread_waits__add(task);
	if (!waits)
		return 0;
	now_ns = bpf_ktime_get_ns() & ~WAIT_CLAIMED;
	waits->woken_ns = preempted || task->__state == TASK_RUNNING ? now_ns : 0;
	waits->site = waits__site(task);
	waits->weight = weight_at_start(waits, task, now_ns);
	barrier();
	waits->since_ns = now_ns;
	return waits->weight ? now_ns : 0;
}

static __always_inline bool report_wait(struct task_struct *task, const struct thread_waits *waits,
					__u64 start_ns, __u64 now_ns, __u64 weight,
					bool stack_follows)
{
	struct wait_record *record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
	long bytes;

	if (!record) {
		counter__add(COUNTER_WAITS_DROPPED);
		return false;
	}
	record__init(&record->header, RECORD_WAIT, task);
	record->header.time_ns = now_ns;
	record->header.flags = stack_follows ? WAIT_STACK_FOLLOWS : 0;
	record->times.start_ns = start_ns;
	record->times.woken_ns = waits->woken_ns;
	record->weight = weight;
	bytes = bpf_get_task_stack(task, record->kernel_addresses, sizeof(record->kernel_addresses),
				   0);
	record->kernel_frames = bytes > 0 ? (__u64)bytes / 8 : 0;
	bpf_ringbuf_submit(record, ring__wakeup_flags(&records));
	return true;
}

/* Reading the clock on every switch would itself be a cost. Returns 0 for a run that is not timed.
 */
static __always_inline __u64 start_timing(void)
{
	return bpf_get_prandom_u32() % TIMED_ONE_IN ? 0 : bpf_ktime_get_ns();
}

static __always_inline int end_timing(struct task_struct *task, __u64 began_ns)
{
	__u64 cost_ns = began_ns ? cost__since(began_ns) : 0;

	if (cost_ns && task_in_scope(task))
		cost__charge(task_pid(task), task_tid(task), COST_WAITS, TIMED_ONE_IN * cost_ns);
	return 0;
}

static __always_inline int switch_out(void *ctx, bool preempted, struct task_struct *task)
{
	struct owed_stack *owed = owed_stack();
	__u64 begun_ns = begin_wait(task, preempted), ended_ns;

	if (!owed || !(owed->start_ns | begun_ns))
		return 0;
	/* A thread that still owes a stack waits again in the same call, as a rule. */
	ended_ns = owed->start_ns;
	owed->start_ns = 0;
	report_stack(ctx, SNAPSHOT_IN_SCHEDULER, ended_ns,
		     owed->site == site_of(user_registers(task)), begun_ns);
	return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch_out, bool preempted, struct task_struct *task)
{
	__u64 began_ns = start_timing();

	switch_out(ctx, preempted, task);
	return end_timing(task, began_ns);
}

static __always_inline int switch_in(void *ctx, bool preempted, struct task_struct *previous,
				     struct task_struct *task)
{
	struct thread_waits *waits = task->flags & PF_KTHREAD ? NULL : thread_waits__find(task);
	__u64 since_ns, start_ns, now_ns, weight;
	struct owed_stack *owed;
	bool stack_follows;

	if (!waits)
		return 0;
	since_ns = __sync_lock_test_and_set(&waits->since_ns, 0);
	start_ns = since_ns & ~WAIT_CLAIMED;
	now_ns = bpf_ktime_get_ns();
	if (!start_ns || now_ns < start_ns)
		return 0;
	if (since_ns & WAIT_CLAIMED)
		weight = WAIT_WEIGHT_ONE;
	else if (!waits->site)
		weight = blind_waits__end(blind_of(waits), waits->weight, now_ns - start_ns);
	else
		weight = waits->weight
				 ?: wait_sampler__at_end(&waits->sampler, waits->site,
							 now_ns - start_ns, now_ns,
							 interval_ns(task));
	if (!weight || !task_in_scope(task))
		return 0;
	stack_follows = waits->site && (!waits->weight || now_ns - start_ns >= SECOND_STACK_NS);
	if (!report_wait(task, waits, start_ns, now_ns, weight, stack_follows))
		return 0;
	owed = owed_stack();
	if (owed && stack_follows) {
		owed->start_ns = start_ns;
		owed->site = waits->site;
	}
	return 0;
}

/* Attached after the one above, and so runs after it. Together they would need too much stack. */
SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch_in, bool preempted, struct task_struct *previous, struct task_struct *task)
{
	__u64 began_ns = start_timing();

	switch_in(ctx, preempted, previous, task);
	return end_timing(task, began_ns);
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
	struct thread_waits *waits = task->flags & PF_KTHREAD ? NULL : thread_waits__find(task);

	if (waits && waits->since_ns && !waits->woken_ns)
		waits->woken_ns = bpf_ktime_get_ns();
	return 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_wait_return, struct pt_regs *regs)
{
	struct owed_stack *owed = owed_stack();
	__u64 start_ns, began_ns;
	__u32 site;

	if (!owed || !owed->start_ns)
		return 0;
	/* Newer kernels may preempt this program, as they may a uprobe's. */
	site = owed->site;
	start_ns = __sync_lock_test_and_set(&owed->start_ns, 0);
	if (!start_ns)
		return 0;
	began_ns = start_timing();
	report_stack(ctx, SNAPSHOT_IN_UPROBE, start_ns, site == site_of(regs), 0);
	return end_timing(bpf_get_current_task_btf(), began_ns);
}
