/*
 * window_gate.h - the rules by which BPF and liblockstep.so run an always-on window on their own,
 * without waiting for the agent. agent/gpu/windows/governor.h says why they keep totals unbiased.
 */
#ifndef LOCKSTEP_WINDOW_GATE_H
#define LOCKSTEP_WINDOW_GATE_H

#include <linux/types.h>

#define WINDOW_STACKS_BEFORE_THINNING 512

/*
 * A window covers a stretch of the workload's own time, so it ends later by `lag_ns`: the most that
 * it has taken from one thread. It is cut once it has taken `limit_ns` from all together.
 */
static inline int window_gate__is_open(__u64 now_ns, __u64 until_ns, __u64 lag_ns, __u64 spent_ns,
				       __u64 limit_ns)
{
	return now_ns - lag_ns < until_ns && spent_ns < limit_ns;
}

/* A window with far more calls than planned takes stacks ever more rarely. */
static inline __u32 window_gate__stack_every(__u32 planned, __u64 calls)
{
	__u32 thinned = 1 + calls / WINDOW_STACKS_BEFORE_THINNING;

	return planned && thinned > planned ? thinned : planned;
}

#endif
