/* snapshot.h - how any program emits a record, with or without the current thread's stacks. */
#ifndef LOCKSTEP_BPF_SNAPSHOT_H
#define LOCKSTEP_BPF_SNAPSHOT_H

#include "bpf/kernel_types.h"
#include "bpf/records.h"
#include "bpf/scope.h"

/* The main ring: samples and the life of processes, in order. The agent sets its size. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, PAGE_BYTES);
} records SEC(".maps") __weak;

/* One of these can interrupt another on the same CPU, so each has its own scratch space. */
enum snapshot_context {
	SNAPSHOT_IN_SAMPLER,   /* with kernel frames, unless ctx is NULL */
	SNAPSHOT_IN_UPROBE,    /* without */
	SNAPSHOT_IN_SCHEDULER, /* without */
	SNAPSHOT_CONTEXT_COUNT,
};

#define RECORD_MAX_FIXED_BYTES 256

/* Adds one to a loss counter. */
__hidden void counter__add(enum counter counter);

/* Fills the whole header, for any task in scope. Flags are 0. */
__hidden void record__init(struct record_header *header, enum record_kind kind,
			   struct task_struct *task);

/* Fills in the registers and the stack's bounds, of the current task or of one off the CPU. */
__hidden void snapshot__locate(struct stack_snapshot *snapshot, struct task_struct *task);

/*
 * Flags for submitting `bytes` to a ring. The agent drains rings on a timer, so this wakes it only
 * when the ring is a quarter full.
 */
static __always_inline __u64 ring__wakeup_flags(void *ring)
{
	__u64 used = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);

	return used > bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 4 ? BPF_RB_FORCE_WAKEUP
								    : BPF_RB_NO_WAKEUP;
}

/*
 * Emits `fixed_bytes` of a record, which starts with its header, and then a snapshot of the current
 * thread. `fixed_bytes` is a constant multiple of 8, at most RECORD_MAX_FIXED_BYTES. The last
 * quarter of the ring is left for records with no snapshot. Returns 0, or -ENOSPC or -EBUSY when
 * nothing was emitted: the caller counts the loss, or emits the record alone.
 *
 * The size has 64 bits because Linux 6.1 forgets a narrower constant once it is on the stack.
 */
__hidden int snapshot__emit(void *ctx, void *ring, enum snapshot_context context,
			    struct record_header *record, __u64 fixed_bytes);

#endif
