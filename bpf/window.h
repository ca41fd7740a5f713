/* window.h - what the probes on launches and on synchronising calls share: a target and its costs.
 */
#ifndef LOCKSTEP_BPF_WINDOW_H
#define LOCKSTEP_BPF_WINDOW_H

#include "bpf/cost.h"
#include "bpf/launch_records.h"
#include "bpf/launch_ring.h"
#include "bpf/snapshot.h"
#include "common/window_gate.h"

#define MAX_TARGETS 4096
#define MAX_THREADS 8192

/* A thread's hits so far. */
struct launch_history {
	__u64 since_ns; /* of the target at that time */
	__u64 lag_ns;
	__u64 ip, frame, caller; /* of its previous launch */
	__u64 link_slots;        /* that have run for it */
	__u64 forwards;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_TARGETS);
	__type(key, __u32);
	__type(value, struct launch_target);
} launch_targets SEC(".maps") __weak;

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_THREADS);
	__type(key, __u32);
	__type(value, struct launch_history);
} launch_histories SEC(".maps") __weak;

struct trap_costs trap_costs __weak = {};

static const struct launch_history no_history;

static __always_inline struct launch_history *history_of_thread(const struct launch_target *target)
{
	__u32 tid = bpf_get_current_pid_tgid();
	struct launch_history *history = bpf_map_lookup_elem(&launch_histories, &tid);
	__u64 since_ns = target ? target->since_ns : 0;

	if (!history || history->since_ns != since_ns) {
		bpf_map_update_elem(&launch_histories, &tid, &no_history, BPF_ANY);
		history = bpf_map_lookup_elem(&launch_histories, &tid);
		if (history)
			history->since_ns = since_ns;
	}
	return history;
}

static __always_inline bool window__admits(const struct launch_target *target, __u64 now_ns)
{
	return now_ns >= target->since_ns &&
	       window_gate__is_open(now_ns, target->until_ns, target->lag_ns,
				    target->calls_ns + target->stacks_ns, target->limit_ns);
}

static __always_inline bool window__is_capture(const struct launch_target *target)
{
	return !target || target->limit_ns == TARGET_NO_LIMIT;
}

static __always_inline __u64 window__entry_trap_ns(union probe_cookie cookie)
{
	return cookie.stepped ? trap_costs.stepped_ns : trap_costs.emulated_ns;
}

/* Books a hit that gave no record. */
static __always_inline void window__waste(struct launch_target *target,
					  const struct record_header *hit, __u64 cost_ns)
{
	if (target)
		__sync_fetch_and_add(&target->waste_ns, cost_ns);
	cost__charge(hit->pid, hit->tid,
		     target && window__is_capture(target) ? COST_CAPTURE : COST_PROBES, cost_ns);
}

/* Books a traced call. If that cuts the window, it wakes the agent to take the probes away. */
static __always_inline void window__spend(struct launch_target *target,
					  struct launch_history *history, struct record_header *hit,
					  __u64 cost_ns, bool took_stack)
{
	if (window__is_capture(target)) {
		cost__charge(hit->pid, hit->tid, COST_CAPTURE, cost_ns);
		return;
	}
	cost__charge(hit->pid, hit->tid, COST_PROBES, cost_ns);
	history->lag_ns += cost_ns;
	if (history->lag_ns > target->lag_ns)
		target->lag_ns = history->lag_ns;
	if (took_stack) {
		__sync_fetch_and_add(&target->stacks, 1);
		__sync_fetch_and_add(&target->stacks_ns, cost_ns);
	} else {
		__sync_fetch_and_add(&target->calls, 1);
		__sync_fetch_and_add(&target->calls_ns, cost_ns);
	}
	if (target->calls_ns + target->stacks_ns >= target->limit_ns && !target->cut_ns) {
		target->cut_ns = bpf_ktime_get_ns();
		bpf_ringbuf_output(&launches, hit, sizeof(*hit), BPF_RB_FORCE_WAKEUP);
	}
}

#endif
