/* waits.h - the state of each thread's wait, shared by the scheduler's programs and the listing. */
#ifndef LOCKSTEP_BPF_WAITS_H
#define LOCKSTEP_BPF_WAITS_H

#include "bpf/snapshot.h"

#define wait_random bpf_get_prandom_u32
#include "bpf/wait_sampling.h"

#define PF_EXITING 0x4
#define TASK_RUNNING 0

/*
 * Starts are even, and this bit is set once the agent has claimed the wait. It then counts the wait
 * while it goes on, and its end is always reported, with a weight of one.
 */
#define WAIT_CLAIMED 1ULL

struct thread_waits {
	__u64 since_ns; /* 0 while it runs */
	__u64 woken_ns;
	__u64 weight;       /* 0 unless the wait was taken as it began */
	__u64 described_ns; /* the start of the last wait that the listing has described */
	__u32 site;         /* 0 outside a system call */
	__u32 blind_kind;
	struct wait_sampler sampler;
};

/* By the task's address. Task storage would allocate memory under the scheduler's lock. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct thread_waits);
} thread_waits SEC(".maps") __weak;

/* The threads that a dump still lacks. Before Linux 6.1 a sampler's maps must be preallocated. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__type(key, __u32);
	__type(value, __u8);
} dump_wanted SEC(".maps") __weak;

/* NULL if the thread is not followed. */
static __always_inline struct thread_waits *thread_waits__find(struct task_struct *task)
{
	return bpf_map_lookup_elem(&thread_waits, &task);
}

static __always_inline void thread_waits__forget(struct task_struct *task)
{
	bpf_map_delete_elem(&thread_waits, &task);
}

/* Starts to follow a thread. NULL, with the loss counted, if there are too many. */
__hidden struct thread_waits *thread_waits__add(struct task_struct *task);

/* A hash of where the thread made the system call that it is in, or 0 if none will return. */
__hidden __u32 waits__site(struct task_struct *task);

#endif
