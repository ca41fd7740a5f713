/* cost.bpf.c - sums the programs' own run time by thread, with no need for the kernel's bpf_stats.
 */
#include "bpf/cost.h"
#include "bpf/snapshot.h"

#define MAX_THREADS 16384

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_THREADS);
	__type(key, __u32);
	__type(value, struct thread_cost);
} thread_costs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 2048);
	__type(key, __u32);
	__type(value, struct thread_pace);
} thread_paces SEC(".maps");

__u32 thread_pace_count = 0;

static const struct thread_cost no_cost;

__hidden void cost__charge(__u32 pid, __u32 tid, enum cost_source source, __u64 ns)
{
	struct thread_cost *cost = bpf_map_lookup_elem(&thread_costs, &tid);
	__u64 index = source;

	if (!cost) {
		bpf_map_update_elem(&thread_costs, &tid, &no_cost, BPF_NOEXIST);
		cost = bpf_map_lookup_elem(&thread_costs, &tid);
		if (!cost) {
			counter__add(COUNTER_COSTS_DROPPED);
			return;
		}
	}
	cost->pid = pid;
	cost->tid = tid;
	cost->wait_stack_charges += source == COST_WAIT_STACKS;
	barrier_var(index); /* so that the register that is checked is the one that is used */
	if (index < COST_SOURCE_COUNT)
		__sync_fetch_and_add(&cost->ns[index], ns);
}

__hidden const struct thread_pace *cost__pace(struct task_struct *task)
{
	__u32 tid;

	if (!thread_pace_count)
		return NULL;
	tid = task_tid(task);
	return bpf_map_lookup_elem(&thread_paces, &tid);
}
