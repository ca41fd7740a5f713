/* snapshot.bpf.c - copies the current thread's registers and stacks into a ring. */
#include "bpf/snapshot.h"
#include "bpf/python.h"
#include "bpf/registers_x86_64.h"

/* A stack's top that is further away than this belongs to another stack. */
#define MAX_STACK_DEPTH_BYTES (1ULL << 30)
/* How much to copy of a stack with no known top, such as a signal stack or a fiber's. */
#define UNKNOWN_STACK_BYTES (32 * 1024)
#define SPARE_SCRATCHES 16
#define UPROBE_SLOT_BYTES 128
#define PYTHON_CHUNK_BYTES 1024
#define LARGEST_RECORD_KIB 152

struct scratch {
	__u64 busy;
	struct stack_snapshot snapshot;
	union {
		struct python_stack python_stack;
		__u64 python[SNAPSHOT_MAX_PYTHON_BYTES / 8];
	};
	struct python_scratch python_scratch;
};

_Static_assert(LARGEST_RECORD_KIB * 1024UL < RECORD_MAX_BYTES, "the agent maps any record");
_Static_assert(RECORD_MAX_FIXED_BYTES + sizeof(struct stack_snapshot) + SNAPSHOT_MAX_STACK_BYTES +
			       SNAPSHOT_MAX_PYTHON_BYTES + PAGE_BYTES <=
		       LARGEST_RECORD_KIB * 1024UL,
	       "any snapshot fits");
_Static_assert(sizeof(struct python_stack) <= SNAPSHOT_MAX_PYTHON_BYTES, "the area fits");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SNAPSHOT_CONTEXT_COUNT);
	__type(key, __u32);
	__type(value, struct scratch);
} snapshot_scratch SEC(".maps");

/* For uprobe programs that have preempted another on the same CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SPARE_SCRATCHES);
	__type(key, __u32);
	__type(value, struct scratch);
} spare_scratch SEC(".maps");

__u64 counters[COUNTER_COUNT] = {};

__hidden void counter__add(enum counter counter)
{
	if (counter < COUNTER_COUNT)
		__sync_fetch_and_add(&counters[counter], 1);
}

__hidden void record__init(struct record_header *header, enum record_kind kind,
			   struct task_struct *task)
{
	header->kind = kind;
	header->flags = 0;
	header->snapshot_offset = 0;
	header->pid = task_pid(task);
	header->tid = task_tid(task);
	bpf_core_read(&header->host_pid, sizeof(header->host_pid), &task->tgid);
	header->time_ns = bpf_ktime_get_ns();
	bpf_core_read(header->comm, sizeof(header->comm), &task->comm);
}

/* A probed instruction runs from a copy in a page that has no CFI: report the original. */
static __always_inline void leave_uprobe_slot(struct stack_snapshot *snapshot,
					      struct task_struct *task)
{
	struct uprobe_task *utask;
	__u64 progress;

	if (!bpf_core_field_exists(task->utask))
		return;
	utask = task->utask;
	if (!utask || !utask->active_uprobe)
		return;
	progress = snapshot->registers[SNAPSHOT_IP] - utask->xol_vaddr;
	if (progress < UPROBE_SLOT_BYTES)
		snapshot->registers[SNAPSHOT_IP] = utask->vaddr + progress;
}

/* Only the kernel knows where a function with a return probe really returns to. */
static __always_inline void note_diversions(struct stack_snapshot *snapshot,
					    struct task_struct *task)
{
	struct return_instance *pending;

	snapshot->trampoline = 0;
	if (!bpf_core_field_exists(task->utask) || !task->utask)
		return;
	pending = BPF_CORE_READ(task, utask, return_instances);
	if (!pending)
		return;
	snapshot->trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
	for (int i = 0; i < SNAPSHOT_MAX_DIVERSIONS; i++) {
		/* A read through NULL gives 0. */
		snapshot->diversions[i].slot = BPF_CORE_READ(pending, stack);
		snapshot->diversions[i].address = BPF_CORE_READ(pending, orig_ret_vaddr);
		pending = BPF_CORE_READ(pending, next);
	}
	if (snapshot->registers[SNAPSHOT_IP] - snapshot->trampoline < UPROBE_SLOT_BYTES) {
		snapshot->registers[SNAPSHOT_IP] = snapshot->diversions[0].address;
		snapshot->registers[SNAPSHOT_SP] = snapshot->diversions[0].slot + sizeof(__u64);
	}
}

/* The main thread's stack ends at start_stack, and a pthread's just below its thread pointer. */
static __always_inline void measure_stack(struct stack_snapshot *snapshot, struct mm_struct *mm)
{
	__u64 bottom = (snapshot->registers[SNAPSHOT_SP] - RED_ZONE_BYTES) & ~7ULL;
	__u64 bytes = mm->start_stack + 8 - bottom;
	__u64 thread_bytes = snapshot->thread_pointer - bottom;

	if (thread_bytes < bytes)
		bytes = thread_bytes;
	if (bytes > SNAPSHOT_MAX_STACK_BYTES) {
		snapshot->flags |= SNAPSHOT_STACK_CUT;
		bytes = bytes > MAX_STACK_DEPTH_BYTES ? UNKNOWN_STACK_BYTES
						      : SNAPSHOT_MAX_STACK_BYTES;
	}
	snapshot->stack_address = bottom;
	snapshot->stack_bytes = bytes & ~7ULL;
}

__hidden void snapshot__locate(struct stack_snapshot *snapshot, struct task_struct *task)
{
	struct mm_struct *mm = task->mm;

	snapshot->flags = snapshot->stack_bytes = snapshot->python_bytes = 0;
	/* The kernel's own workers in a process, such as io_uring's, have no user registers. */
	if (!mm || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) || !user_registers(task)->ip) {
		snapshot->flags = SNAPSHOT_NO_USER;
		return;
	}
	read_registers(snapshot, task);
	leave_uprobe_slot(snapshot, task);
	note_diversions(snapshot, task);
	measure_stack(snapshot, mm);
}

/* Fills the scratch space with all but the stack copy. Global, so that it is verified only once. */
__noinline int snapshot_describe_user(struct scratch *scratch)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct stack_snapshot *snapshot;

	if (!scratch)
		return 0;
	snapshot = &scratch->snapshot;
	snapshot__locate(snapshot, task);
	if (snapshot->flags & SNAPSHOT_NO_USER)
		return 0;
	snapshot->python_bytes = python__walk(&scratch->python_stack, &scratch->python_scratch,
					      task_pid(task), snapshot->thread_pointer);
	return 0;
}

/*
 * In the two copies below, the verifier cannot relate an offset to a length. So each step checks
 * that a whole chunk fits into `room`, and barrier_var() keeps clang from dropping the check.
 */

/* One absent page fails a whole read, and zeroes it. Returns whether there were such pages. */
static __always_inline bool copy_stack(void *to, __u64 room, __u64 from, __u64 bytes)
{
	__u64 first = PAGE_BYTES - from % PAGE_BYTES;
	long failed;

	barrier_var(bytes);
	if (bytes > room)
		return true;
	if (!bpf_probe_read_user(to, bytes, (void *)from))
		return false;
	barrier_var(first);
	if (first > PAGE_BYTES)
		return true;
	failed = bpf_probe_read_user(to, first, (void *)from);
	for (__u64 page = 0; page < SNAPSHOT_MAX_STACK_BYTES; page += PAGE_BYTES) {
		__u64 offset = first + page;

		barrier_var(offset);
		if (offset >= bytes || offset > room - PAGE_BYTES)
			break;
		failed |= bpf_probe_read_user(to + offset, PAGE_BYTES, (void *)from + offset);
	}
	return failed;
}

static __always_inline void copy_python(void *to, __u64 room, const struct scratch *scratch)
{
	for (__u64 done = 0; done < SNAPSHOT_MAX_PYTHON_BYTES; done += PYTHON_CHUNK_BYTES) {
		__u64 offset = scratch->snapshot.stack_bytes + done;

		barrier_var(offset);
		if (done >= scratch->snapshot.python_bytes || offset > room - PYTHON_CHUNK_BYTES)
			break;
		bpf_probe_read_kernel(to + offset, PYTHON_CHUNK_BYTES,
				      (void *)scratch->python + done);
	}
}

/* The stack goes straight into the ring. The unused end of the reservation is never touched. */
static __noinline int submit_sized(void *ring, struct scratch *scratch,
				   struct record_header *record, __u64 fixed_bytes, __u64 size)
{
	struct stack_snapshot *snapshot = &scratch->snapshot, *copy;
	__u64 head_bytes = fixed_bytes + sizeof(*snapshot);
	struct record_header *out;

	out = bpf_ringbuf_reserve(ring, size, 0);
	if (!out)
		return -ENOSPC;
	bpf_probe_read_kernel(out, fixed_bytes, record);
	out->snapshot_offset = fixed_bytes;
	copy = (void *)out + fixed_bytes;
	bpf_probe_read_kernel(copy, sizeof(*copy), snapshot);
	if (copy_stack(copy + 1, size - head_bytes, snapshot->stack_address, snapshot->stack_bytes))
		copy->flags |= SNAPSHOT_STACK_HOLES;
	copy_python(copy + 1, size - head_bytes, scratch);
	bpf_ringbuf_submit(out, ring__wakeup_flags(ring));
	return 0;
}

/*
 * A reservation's size must be a constant to the verifier, so it is the first of a series that is
 * enough. Each size has a call of its own, and the asm keeps clang from merging them. Where their
 * paths meet, Linux 7.3 goes over the whole program several times, at four times the cost.
 */
#define RETURN_IF_FITS(kib)                                                                        \
	do {                                                                                       \
		if (needed <= (kib)*1024ULL) {                                                     \
			int err = submit_sized(ring, scratch, record, fixed_bytes, (kib)*1024ULL); \
                                                                                                   \
			asm volatile("" : "+r"(err) : "i"(kib));                                   \
			return err;                                                                \
		}                                                                                  \
	} while (0)

static __always_inline int submit(void *ring, struct scratch *scratch, struct record_header *record,
				  __u64 fixed_bytes)
{
	const struct stack_snapshot *snapshot = &scratch->snapshot;
	__u64 needed = fixed_bytes + sizeof(*snapshot) + snapshot->stack_bytes +
		       snapshot->python_bytes + PAGE_BYTES;

	RETURN_IF_FITS(8);
	RETURN_IF_FITS(12);
	RETURN_IF_FITS(18);
	RETURN_IF_FITS(27);
	RETURN_IF_FITS(40);
	RETURN_IF_FITS(60);
	RETURN_IF_FITS(90);
	RETURN_IF_FITS(LARGEST_RECORD_KIB);
	return -ENOSPC;
}

/* Returns the index of a spare that is now busy, or -1. Global, so that it is verified only once.
 */
__noinline int snapshot_claim_spare(void)
{
	for (__u32 i = 0; i < SPARE_SCRATCHES; i++) {
		__u32 key = i;
		struct scratch *scratch = bpf_map_lookup_elem(&spare_scratch, &key);

		if (scratch && !__sync_lock_test_and_set(&scratch->busy, 1))
			return i;
	}
	return -1;
}

__hidden int snapshot__emit(void *ctx, void *ring, enum snapshot_context context,
			    struct record_header *record, __u64 fixed_bytes)
{
	__u32 key = context;
	struct scratch *scratch = bpf_map_lookup_elem(&snapshot_scratch, &key);
	long kernel_bytes = 0;
	int err;

	if (bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) >
	    bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 4 * 3)
		return -ENOSPC;
	if (!scratch || __sync_lock_test_and_set(&scratch->busy, 1)) {
		if (context != SNAPSHOT_IN_UPROBE)
			return -EBUSY;
		key = snapshot_claim_spare();
		scratch = bpf_map_lookup_elem(&spare_scratch, &key);
		if (!scratch)
			return -EBUSY;
	}
	if (context == SNAPSHOT_IN_SAMPLER && ctx)
		kernel_bytes = bpf_get_stack(ctx, scratch->snapshot.kernel_addresses,
					     sizeof(scratch->snapshot.kernel_addresses), 0);
	scratch->snapshot.kernel_frames = kernel_bytes > 0 ? (__u64)kernel_bytes / 8 : 0;
	snapshot_describe_user(scratch);
	err = submit(ring, scratch, record, fixed_bytes);
	barrier();
	scratch->busy = 0;
	return err;
}
