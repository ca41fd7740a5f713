/*
 * sync.bpf.c - times the driver calls that synchronise or copy. A call belongs to the window in
 * which it begins, however long it lasts. Its stack is taken on return, when its length is known.
 */
#include "bpf/launch_x86_64.h"
#include "bpf/window.h"

/* A longer call always gets its stack, and a shorter one with a chance by its length. */
#define ALWAYS_STACK_NS 1000000

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_TARGETS);
	__type(key, __u32); /* the tid */
	__type(value, struct open_call);
} open_calls SEC(".maps");

/*
 * An entry point may call another or jump to it, and two links may share a trap. A call that was
 * left by longjmp() stays in the map, but no longer has the kernel's trampoline to return to.
 */
static __always_inline bool is_inside_call(__u32 tid, __u64 frame)
{
	const struct open_call *outer = bpf_map_lookup_elem(&open_calls, &tid);

	return outer && frame <= outer->frame && !(return_address(outer->frame) % PAGE_BYTES);
}

SEC("uprobe")
int sync_enter(struct pt_regs *regs)
{
	union probe_cookie cookie = { .word = bpf_get_attach_cookie(regs) };
	struct task_struct *task = bpf_get_current_task_btf();
	struct open_call call = { .frame = PT_REGS_SP(regs), .record.function = cookie.function };
	struct record_header *hit = &call.record.header;
	struct launch_target *target;

	if (!task_in_scope(task))
		return 0;
	record__init(hit, RECORD_SYNC, task);
	target = bpf_map_lookup_elem(&launch_targets, &hit->pid);
	if (!target || !target->sync_stack_every || !window__admits(target, hit->time_ns) ||
	    is_inside_call(hit->tid, call.frame)) {
		window__waste(target, hit,
			      window__entry_trap_ns(cookie) + cost__since(hit->time_ns));
		return 0;
	}
	call.since_ns = target->since_ns;
	call.record.spent_ns = target->calls_ns + target->stacks_ns;
	call.record.bytes = cookie.shape == SHAPE_COPY ? argument(regs, call.frame, 2) : 0;
	call.cost_ns = window__entry_trap_ns(cookie) + cost__since(hit->time_ns);
	call.record.start_ns = bpf_ktime_get_ns();
	if (bpf_map_update_elem(&open_calls, &hit->tid, &call, BPF_ANY))
		counter__add(COUNTER_SYNCS_DROPPED);
	return 0;
}

static __always_inline __u32 choose_stack(const struct launch_target *target, __u64 duration_ns)
{
	__u64 by_length = ALWAYS_STACK_NS / (duration_ns + 1) + 1;
	__u32 every = window_gate__stack_every(target->sync_stack_every ?: 1,
					       target->calls + target->stacks);

	if (by_length < every)
		every = by_length;
	return every > 1 && bpf_get_prandom_u32() % every ? 0 : every;
}

SEC("uretprobe")
int sync_return(struct pt_regs *regs)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct sync_record record = {};
	struct launch_history *history;
	struct launch_target *target;
	struct open_call *call;
	__u64 cost_ns = trap_costs.return_ns;
	bool is_current;

	if (!task_in_scope(task))
		return 0;
	record__init(&record.header, RECORD_SYNC, task);
	target = bpf_map_lookup_elem(&launch_targets, &record.header.pid);
	call = bpf_map_lookup_elem(&open_calls, &record.header.tid);
	if (!target || !call || call->frame != frame_on_return(regs)) {
		window__waste(target, &record.header, cost_ns + cost__since(record.header.time_ns));
		return 0;
	}
	record.start_ns = call->record.start_ns;
	record.spent_ns = call->record.spent_ns;
	record.bytes = call->record.bytes;
	record.function = call->record.function;
	record.stack_weight = choose_stack(target, record.header.time_ns - call->record.start_ns);
	cost_ns += call->cost_ns;
	is_current = call->since_ns == target->since_ns &&
		     target->until_ns + target->lag_ns > record.header.time_ns;
	bpf_map_delete_elem(&open_calls, &record.header.tid);
	if ((!record.stack_weight ||
	     snapshot__emit(regs, &launches, SNAPSHOT_IN_UPROBE, &record.header, sizeof(record))) &&
	    bpf_ringbuf_output(&launches, &record, sizeof(record), ring__wakeup_flags(&launches)))
		counter__add(COUNTER_SYNCS_DROPPED);

	history = is_current ? history_of_thread(target) : NULL;
	cost_ns += cost__since(record.header.time_ns);
	if (history)
		window__spend(target, history, &record.header, cost_ns, record.stack_weight);
	else
		window__waste(target, &record.header, cost_ns);
	return 0;
}
