/* launch.bpf.c - records launches at the driver's entry points and at the library's probe point. */
#include "bpf/launch_x86_64.h"
#include "bpf/window.h"

/* The stack_every of each process in scope that has no target of its own. */
__u32 launch_default_stack_every = 0;

/* The start of the driver's CUlaunchConfig. */
struct launch_config {
	__u32 grid[3], block[3];
	__u32 shared_bytes;
	__u64 stream;
};

/*
 * Whether this hit belongs to a launch that was already seen.
 *
 * Two containers show one file of their image under two identities, so it can get two links. One
 * trap then runs this program once for each; only a link that runs again marks a new trap. And an
 * entry point may call another, or jump to it.
 */
static __always_inline bool is_repeat(struct launch_history *history, union probe_cookie cookie,
				      __u64 ip, __u64 frame)
{
	__u64 slot = 1ULL << cookie.link_slot;
	__u64 caller = return_address(frame);
	__u64 text_page = ip / PAGE_BYTES - cookie.pages_before;
	bool forwarded;

	if (history->ip == ip && history->frame == frame && !(history->link_slots & slot)) {
		history->link_slots |= slot;
		return true;
	}
	forwarded = history->forwards && history->ip != ip && history->frame == frame &&
		    history->caller == caller;
	history->ip = ip;
	history->frame = frame;
	history->caller = caller;
	history->link_slots = slot;
	history->forwards = cookie.forwards;
	return forwarded ||
	       caller / PAGE_BYTES - text_page < (__u64)cookie.pages_before + cookie.pages_after;
}

static __always_inline void read_arguments(struct launch_record *record, struct pt_regs *regs,
					   __u64 frame)
{
	struct launch_config config;

	switch (record->shape) {
	case SHAPE_KERNEL:
		record->grid[0] = argument(regs, frame, 1);
		record->grid[1] = argument(regs, frame, 2);
		record->grid[2] = argument(regs, frame, 3);
		record->block[0] = argument(regs, frame, 4);
		record->block[1] = argument(regs, frame, 5);
		record->block[2] = argument(regs, frame, 6);
		record->shared_bytes = argument(regs, frame, 7);
		record->stream = argument(regs, frame, 8);
		break;
	case SHAPE_KERNEL_CONFIG:
		bpf_probe_read_user(&config, sizeof(config), (void *)argument(regs, frame, 0));
		__builtin_memcpy(record->grid, config.grid, sizeof(config.grid));
		__builtin_memcpy(record->block, config.block, sizeof(config.block));
		record->shared_bytes = config.shared_bytes;
		record->stream = config.stream;
		break;
	case SHAPE_GRAPH:
		record->stream = argument(regs, frame, 1);
		break;
	case SHAPE_CORRELATION:
		record->correlation = argument(regs, frame, 0);
		break;
	}
}

/* One launch in this many gets a stack. 0 if it is not to be recorded. */
static __always_inline __u32 stack_every(const struct launch_target *target, __u64 now_ns)
{
	if (!target)
		return launch_default_stack_every;
	if (!window__admits(target, now_ns))
		return 0;
	return window_gate__stack_every(target->stack_every, target->calls + target->stacks);
}

/* Fills the record, and returns the thread's history if it is to be emitted. */
static __noinline struct launch_history *
describe(struct launch_record *record, struct pt_regs *regs, const struct launch_target *target)
{
	union probe_cookie cookie = { .word = bpf_get_attach_cookie(regs) };
	__u64 frame = PT_REGS_SP(regs) + cookie.stack_bytes;
	struct launch_history *history;
	__u32 every = 1; /* at the probe point, the library has already chosen */

	record->shape = cookie.shape;
	if (cookie.shape == SHAPE_CORRELATION)
		cookie.pages_before = cookie.pages_after = 0; /* its own file always calls it */
	else
		every = stack_every(target, record->header.time_ns);
	if (!every)
		return NULL;
	history = history_of_thread(target);
	if (!history) {
		counter__add(COUNTER_LAUNCHES_DROPPED);
		return NULL;
	}
	if (is_repeat(history, cookie, PT_REGS_IP(regs), frame))
		return NULL;
	record->function = cookie.function;
	record->spent_us = target ? (target->calls_ns + target->stacks_ns) / 1000 : 0;
	record->stack_weight = bpf_get_prandom_u32() % every ? 0 : every;
	read_arguments(record, regs, frame);
	return history;
}

SEC("uprobe")
int launch(struct pt_regs *regs)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct launch_record record = {};
	struct launch_history *history;
	struct launch_target *target;
	__u64 cost_ns;

	if (!task_in_scope(task))
		return 0;
	record__init(&record.header, RECORD_LAUNCH, task);
	target = bpf_map_lookup_elem(&launch_targets, &record.header.pid);
	history = describe(&record, regs, target);
	if (history &&
	    (!record.stack_weight ||
	     snapshot__emit(regs, &launches, SNAPSHOT_IN_UPROBE, &record.header, sizeof(record))) &&
	    bpf_ringbuf_output(&launches, &record, sizeof(record), ring__wakeup_flags(&launches)) &&
	    record.shape != SHAPE_CORRELATION)
		counter__add(COUNTER_LAUNCHES_DROPPED);
	if (record.shape == SHAPE_CORRELATION)
		return 0; /* the library times this with the rest of its callback */
	cost_ns = window__entry_trap_ns((union probe_cookie){ bpf_get_attach_cookie(regs) }) +
		  cost__since(record.header.time_ns);
	if (history)
		window__spend(target, history, &record.header, cost_ns, record.stack_weight);
	else
		window__waste(target, &record.header, cost_ns);
	return 0;
}
