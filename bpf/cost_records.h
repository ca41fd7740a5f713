/* cost_records.h - what cost.bpf.c tells agent/overhead. Compiles on both sides. */
#ifndef LOCKSTEP_BPF_COST_RECORDS_H
#define LOCKSTEP_BPF_COST_RECORDS_H

#include "bpf/records.h"
#include "common/costs.h"

/* The value of thread_costs. The agent deletes what it has read. */
struct thread_cost {
	__u32 pid, tid;
	__u64 ns[COST_SOURCE_COUNT];
	__u64 wait_stack_charges; /* two for each wait that is reported: its end and its stack */
};

/* The value of thread_paces, which has only the threads that would exceed the budget. */
struct thread_pace {
	__u64 wait_interval_ns; /* the shortest between stacks of waits */
	__u32 sample_every;     /* one tick in this many, at random, is sampled */
	__u32 padding;
};

#endif
