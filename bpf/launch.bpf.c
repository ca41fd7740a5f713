/* launch.bpf.c - records launches at the driver's entry points and at the library's probe point. */
#include "bpf/launch_records.h"
#include "bpf/launch_ring.h"
#include "bpf/launch_x86_64.h"
#include "bpf/snapshot.h"

#define MAX_TARGETS 4096
#define MAX_THREADS 8192

/* The stack_every of each process in scope that has no target of its own. */
__u32 launch_default_stack_every = 0;

/* The start of the driver's CUlaunchConfig. */
struct launch_config {
	__u32 grid[3], block[3];
	__u32 shared_bytes;
	__u64 stream;
};

/* A thread's previous hit. */
struct launch_history {
	__u64 since_ns; /* of the target at that time */
	__u64 ip, frame, caller;
	__u64 link_slots; /* that have run for it */
	__u32 cost_ns;
	__u32 forwards;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_TARGETS);
	__type(key, __u32);
	__type(value, struct launch_target);
} launch_targets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_THREADS);
	__type(key, __u32);
	__type(value, struct launch_history);
} launch_histories SEC(".maps");

static const struct launch_history no_history;
static const struct launch_target any_time = { .until_ns = ~0ULL };

static __always_inline struct launch_history *history_of_thread(__u64 since_ns)
{
	__u32 tid = bpf_get_current_pid_tgid();
	struct launch_history *history = bpf_map_lookup_elem(&launch_histories, &tid);

	if (!history || history->since_ns != since_ns) {
		bpf_map_update_elem(&launch_histories, &tid, &no_history, BPF_ANY);
		history = bpf_map_lookup_elem(&launch_histories, &tid);
		if (history)
			history->since_ns = since_ns;
	}
	return history;
}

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

/* Fills the record, and returns the thread's history if it is to be emitted. */
static __noinline struct launch_history *describe(struct launch_record *record,
						  struct pt_regs *regs)
{
	union probe_cookie cookie = { .word = bpf_get_attach_cookie(regs) };
	__u64 frame = PT_REGS_SP(regs) + cookie.stack_bytes;
	struct launch_history *history;
	const struct launch_target *target;
	__u32 every;

	target = bpf_map_lookup_elem(&launch_targets, &record->header.pid);
	every = target ? target->stack_every : launch_default_stack_every;
	target = target ?: &any_time;
	if (cookie.shape == SHAPE_CORRELATION)
		every = 1; /* the library has already chosen */
	else if (!every || record->header.time_ns < target->since_ns ||
		 record->header.time_ns >= target->until_ns)
		return NULL;

	history = history_of_thread(target->since_ns);
	if (!history) {
		counter__add(COUNTER_LAUNCHES_DROPPED);
		return NULL;
	}
	if (cookie.shape == SHAPE_CORRELATION)
		cookie.pages_before = cookie.pages_after = 0; /* its own file always calls it */
	if (is_repeat(history, cookie, PT_REGS_IP(regs), frame))
		return NULL;
	record->function = cookie.function;
	record->shape = cookie.shape;
	record->cost_ns = history->cost_ns;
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

	if (!task_in_scope(task))
		return 0;
	record__init(&record.header, RECORD_LAUNCH, task);
	history = describe(&record, regs);
	if (!history)
		return 0;
	if (!record.stack_weight ||
	    snapshot__emit(regs, &launches, SNAPSHOT_IN_UPROBE, &record.header, sizeof(record))) {
		if (bpf_ringbuf_output(&launches, &record, sizeof(record),
				       ring__wakeup_flags(&launches)) &&
		    record.shape != SHAPE_CORRELATION)
			counter__add(COUNTER_LAUNCHES_DROPPED);
	}
	history->cost_ns = bpf_ktime_get_ns() - record.header.time_ns;
	return 0;
}
