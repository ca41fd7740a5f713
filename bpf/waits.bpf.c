/*
 * waits.bpf.c - times every wait of the threads in scope, and reports some with their stacks.
 *
 * Only the current thread's memory can be read. A quiet thread's stack is taken as each wait
 * begins. A busy thread's is taken when it resumes in its system call: the user stack is still the
 * same then, and the wait's length is known. Any other wait, such as a preemption, must be chosen
 * as it begins.
 */
#include "bpf/waits.h"
#include "bpf/cost.h"
#include "bpf/registers_x86_64.h"

#define TIMED_ONE_IN 16
/* What a program cannot time of itself: the kernel's call of it, and the test of the scope. */
#define HOOK_NS 60ULL
/* A run that seems longer has timed a hypervisor's pause. */
#define LONGEST_TIMING_NS 10000
/* How much longer a capture's interval is while the agent falls behind, and when it is far behind.
 */
#define BEHIND_FACTOR 8
#define FAR_BEHIND_FACTOR 128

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

static __always_inline bool is_captured(struct task_struct *task)
{
	__u32 pid;

	if (!wait_captured_count)
		return false;
	pid = task_pid(task);
	return bpf_map_lookup_elem(&wait_captured, &pid);
}

static __always_inline __u64 eighths_of_ring_used(void)
{
	return 8 * bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) /
	       bpf_ringbuf_query(&records, BPF_RB_RING_SIZE);
}

/* No interval biases the sums, so fewer waits with more weight beat waits without a stack. */
static __noinline __u64 interval_ns(struct task_struct *task)
{
	__u64 usual_ns = wait_intervals_ns[WAIT_PACE_USUAL];
	const struct thread_pace *pace;

	if (is_captured(task)) {
		__u64 used = eighths_of_ring_used();

		return wait_intervals_ns[WAIT_PACE_CAPTURE] * (used < 2   ? 1
							       : used < 3 ? BEHIND_FACTOR
									  : FAR_BEHIND_FACTOR);
	}
	pace = cost__pace(task);
	return pace && pace->wait_interval_ns > usual_ns ? pace->wait_interval_ns : usual_ns;
}

static __noinline void charge_stack(struct task_struct *task, const struct record_header *header)
{
	cost__charge(header->pid, header->tid, is_captured(task) ? COST_CAPTURE : COST_WAIT_STACKS,
		     cost__since(header->time_ns));
}

static __always_inline struct owed_stack *owed_stack(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&wait_owed, &zero);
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
	/* Waits leave half of the ring to the CPU samples. */
	if (eighths_of_ring_used() >= 4 ||
	    snapshot__emit(ctx, &records, context, &record.header, sizeof(record)))
		bpf_ringbuf_output(&records, &record, sizeof(record), BPF_RB_NO_WAKEUP);
	charge_stack(bpf_get_current_task_btf(), &record.header);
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

/* Reading the clock on every switch would itself be a cost. */
static __always_inline bool is_timed(void)
{
	return bpf_get_prandom_u32() % TIMED_ONE_IN == 0;
}

static __noinline void charge_timing(struct task_struct *task, __u64 began_ns, __u64 hooks)
{
	__u64 spent_ns = cost__since(began_ns);

	if (spent_ns > LONGEST_TIMING_NS)
		spent_ns = LONGEST_TIMING_NS;
	cost__charge(task_pid(task), task_tid(task), COST_WAITS,
		     TIMED_ONE_IN * (spent_ns + hooks * HOOK_NS));
}

/* Returns the wait's start if its stack must be taken now, or else 0. */
static __noinline __u64 begin_wait(struct task_struct *task, bool preempted)
{
	struct thread_waits *waits;
	__u64 now_ns;

	if (task->flags & PF_EXITING) {
		thread_waits__forget(task);
		return 0;
	}
	if (!task_in_scope(task))
		return 0;
	now_ns = bpf_ktime_get_ns() & ~WAIT_CLAIMED;
	waits = thread_waits__find(task) ?: thread_waits__add(task);
	if (!waits)
		return 0;
	waits->woken_ns = preempted || task->__state == TASK_RUNNING ? now_ns : 0;
	waits->site = waits__site(task);
	waits->weight = weight_at_start(waits, task, now_ns);
	barrier();
	waits->since_ns = now_ns;
	if (is_timed())
		charge_timing(task, now_ns, 1);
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
	charge_stack(task, &record->header);
	bpf_ringbuf_submit(record, ring__wakeup_flags(&records));
	return true;
}

static __always_inline __u64 weight_at_end(struct thread_waits *waits, struct task_struct *task,
					   __u64 length_ns, __u64 now_ns)
{
	if (!waits->site)
		return blind_waits__end(blind_of(waits), waits->weight, length_ns);
	return waits->weight
		       ?: wait_sampler__at_end(&waits->sampler, waits->site, length_ns, now_ns,
					       interval_ns(task));
}

/* Not inlined, so that its share of BPF's stack is free while a snapshot is taken. */
static __noinline void end_wait(struct task_struct *task, struct owed_stack *owed)
{
	struct thread_waits *waits = task->flags & PF_KTHREAD ? NULL : thread_waits__find(task);
	__u64 since_ns, start_ns, now_ns, weight;
	bool stack_follows;

	if (!waits)
		return;
	since_ns = __sync_lock_test_and_set(&waits->since_ns, 0);
	if (!since_ns)
		return;
	start_ns = since_ns & ~WAIT_CLAIMED;
	now_ns = bpf_ktime_get_ns();
	if (now_ns < start_ns)
		return;
	weight = since_ns & WAIT_CLAIMED ? WAIT_WEIGHT_ONE
					 : weight_at_end(waits, task, now_ns - start_ns, now_ns);
	/* This run, and the one as it resumes. */
	if (is_timed() && task_in_scope(task))
		charge_timing(task, now_ns, 2);
	if (!weight || !task_in_scope(task))
		return;
	stack_follows = waits->site && (!waits->weight || now_ns - start_ns >= SECOND_STACK_NS);
	if (report_wait(task, waits, start_ns, now_ns, weight, stack_follows) && stack_follows) {
		owed->start_ns = start_ns;
		owed->site = waits->site;
	}
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *previous, struct task_struct *next)
{
	__u64 begun_ns = begin_wait(previous, preempted), ended_ns;
	struct owed_stack *owed = owed_stack();

	if (!owed)
		return 0;
	/* A thread that still owes a stack waits again in the same call, as a rule. */
	ended_ns = owed->start_ns;
	if (ended_ns | begun_ns) {
		owed->start_ns = 0;
		report_stack(ctx, SNAPSHOT_IN_SCHEDULER, ended_ns,
			     owed->site == site_of(user_registers(previous)), begun_ns);
	}
	end_wait(next, owed);
	return 0;
}

/* The thread that does the waking pays for this. */
SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
	struct thread_waits *waits = task->flags & PF_KTHREAD ? NULL : thread_waits__find(task);
	struct task_struct *waker;
	__u64 now_ns;

	if (!waits || !waits->since_ns || waits->woken_ns)
		return 0;
	waits->woken_ns = now_ns = bpf_ktime_get_ns();
	if (!is_timed())
		return 0;
	waker = bpf_get_current_task_btf();
	if (task_in_scope(waker))
		charge_timing(waker, now_ns, 1);
	return 0;
}

/* The thread is back on its CPU, and has not yet been in user mode. */
static __always_inline int pay_stack(void *ctx)
{
	struct owed_stack *owed = owed_stack();
	__u64 start_ns;
	__u32 site;

	if (!owed || !owed->start_ns)
		return 0;
	/* Newer kernels may preempt this program, as they may a uprobe's. */
	site = owed->site;
	start_ns = __sync_lock_test_and_set(&owed->start_ns, 0);
	if (start_ns)
		report_stack(ctx, SNAPSHOT_IN_UPROBE, start_ns,
			     site == site_of(user_registers(bpf_get_current_task_btf())), 0);
	return 0;
}

/* One for each of agent/kernel/hooks.h's ways. */

SEC("tp_btf/sched_exit_tp")
int on_scheduler_exit(void *ctx)
{
	return pay_stack(ctx);
}

SEC("fentry/" RESUME_FUNCTION)
int on_user_resume(void *ctx)
{
	return pay_stack(ctx);
}

SEC("tp_btf/sys_exit")
int on_wait_return(void *ctx)
{
	return pay_stack(ctx);
}
