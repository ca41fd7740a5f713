/* cost_records.h - what cost.bpf.c tells agent/overhead. Compiles on both sides. */
#ifndef LOCKSTEP_BPF_COST_RECORDS_H
#define LOCKSTEP_BPF_COST_RECORDS_H

#include "bpf/records.h"
#include "common/costs.h"

/* The value of thread_costs. The agent deletes what it has read. */
struct thread_cost {
	__u32 pid, tid;
	__u64 ns[COST_SOURCE_COUNT];
};

#endif
