/* cost.h - how a program books the time that it took from a thread. Defined in cost.bpf.c. */
#ifndef LOCKSTEP_BPF_COST_H
#define LOCKSTEP_BPF_COST_H

#include "bpf/cost_records.h"
#include "bpf/kernel_types.h"

/* The time since a bpf_ktime_get_ns() of this run. */
static __always_inline __u64 cost__since(__u64 start_ns)
{
	__u64 spent_ns = bpf_ktime_get_ns() - start_ns;

	return spent_ns < COST_MAX_MEASURED_NS ? spent_ns : COST_MAX_MEASURED_NS;
}

/*
 * Ids are those of a record's header. It costs a hash lookup, so a program that runs very often may
 * time one run in N, at random, and book N times as much.
 */
__hidden void cost__charge(__u32 pid, __u32 tid, enum cost_source source, __u64 ns);

/* NULL unless the agent has slowed the work on this thread. */
__hidden const struct thread_pace *cost__pace(struct task_struct *task);

#endif
