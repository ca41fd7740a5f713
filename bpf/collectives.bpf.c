/* collectives.bpf.c - records calls of NCCL and of PyTorch's Gloo backend. */
#include "bpf/collective_records.h"
#include "bpf/launch_records.h"
#include "bpf/launch_ring.h"
#include "bpf/launch_x86_64.h"
#include "bpf/snapshot.h"

#define MAX_TARGETS 4096
#define MAX_THREADS 2048
#define ARGUMENTS 8
#define ID_WORDS 16
#define MAX_GROUP_SIZE (1 << 24)

/*
 * PyTorch's classes start with a vtable and counts of references, whose sizes have changed between
 * releases. So each place is tried in turn, and taken if what it holds is consistent.
 */
#define BACKEND_FIRST_OFFSET 16
#define TENSOR_FIRST_OFFSET 56
#define LAYOUTS 3
#define INLINE_DIMENSIONS 5

/* In c10d::Backend. The name is a std::string. */
struct backend_fields {
	__s32 rank, size;
	__u32 debug_level;
	const char *name;
	__u64 name_bytes;
};

/* In c10::TensorImpl. */
struct tensor_fields {
	__u64 dimensions;
	__u64 sizes[INLINE_DIMENSIONS], strides[INLINE_DIMENSIONS];
	__u64 storage_offset, elements;
	__u16 type;
};

/* One thread's state, and the room that BPF's stack lacks. */
struct collective_caller {
	struct collective_record record;
	__u64 arguments[ARGUMENTS];
	union {
		__u64 id[ID_WORDS];
		struct backend_fields backend;
		struct tensor_fields tensor;
	};
	__u64 since_ns; /* of the target */
	__u64 group_ns;
	__u32 group_depth;
	__u32 traps, cost_ns;
	__u32 making; /* the record is of a communicator that is being made */
};

struct collective_signature collective_signatures[COLLECTIVE_MAX_FUNCTIONS] = {};
__u32 collectives_dropped = 0;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_TARGETS);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, __u32);
	__type(value, struct collective_target);
} collective_targets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_THREADS);
	__type(key, __u32);
	__type(value, struct collective_caller);
} collective_callers SEC(".maps");

static const struct collective_caller new_caller;

static __always_inline void lose_call(void)
{
	__sync_fetch_and_add(&collectives_dropped, 1);
	counter__add(COUNTER_COLLECTIVES_DROPPED);
}

static __always_inline struct collective_caller *current_caller(void)
{
	__u32 tid = bpf_get_current_pid_tgid();

	return bpf_map_lookup_elem(&collective_callers, &tid);
}

static __always_inline struct collective_caller *add_caller(void)
{
	__u32 tid = bpf_get_current_pid_tgid();

	bpf_map_update_elem(&collective_callers, &tid, &new_caller, BPF_ANY);
	return current_caller();
}

static __always_inline __u64 argument_at(const struct collective_caller *caller, __u32 position)
{
	return position ? caller->arguments[(position - 1) % ARGUMENTS] : 0;
}

/* The id lets whoever has it join the communicator, so only its hash leaves the process. */
static __always_inline __u64 hash_id(struct collective_caller *caller, __u64 address)
{
	__u64 hash = 0;

	if (bpf_probe_read_user(caller->id, sizeof(caller->id), (void *)address))
		return 0;
	for (int i = 0; i < ID_WORDS; i++) {
		hash = (hash ^ caller->id[i]) * 0x9e3779b97f4a7c15ULL;
		hash ^= hash >> 29;
	}
	return hash | 1;
}

static __always_inline void read_backend(struct collective_caller *caller, __u32 counter_offset)
{
	struct collective_record *record = &caller->record;
	struct backend_fields *fields = &caller->backend;
	void *backend = (void *)record->communicator;
	__u64 name_bytes;
	__u32 counter;

	if (counter_offset && !bpf_probe_read_user(&counter, 4, backend + counter_offset))
		record->sequence = counter;
	for (int i = 0; i < LAYOUTS - 1; i++) {
		bpf_probe_read_user(fields, sizeof(*fields),
				    backend + BACKEND_FIRST_OFFSET + 8 * i);
		if (fields->rank < 0 || fields->rank >= fields->size ||
		    fields->size > MAX_GROUP_SIZE)
			continue;
		record->rank = fields->rank;
		record->size = fields->size;
		name_bytes = fields->name_bytes;
		if (name_bytes <= sizeof(record->name))
			bpf_probe_read_user(record->name, name_bytes, fields->name);
		return;
	}
}

static __always_inline void read_tensor(struct collective_caller *caller, __u64 address)
{
	struct tensor_fields *fields = &caller->tensor;
	void *tensor;

	if (bpf_probe_read_user(&tensor, sizeof(tensor), (void *)address))
		return;
	for (int i = 0; i < LAYOUTS; i++) {
		__u64 product = 1;

		bpf_probe_read_user(fields, sizeof(*fields), tensor + TENSOR_FIRST_OFFSET + 8 * i);
		for (__u64 d = 0; d < INLINE_DIMENSIONS && d < fields->dimensions; d++)
			product *= fields->sizes[d];
		if (fields->dimensions <= INLINE_DIMENSIONS && product &&
		    product == fields->elements) {
			caller->record.subject = product;
			caller->record.type = fields->type;
			return;
		}
	}
}

static __always_inline void read_gloo(struct collective_caller *caller, __u32 shape,
				      __u32 counter_offset)
{
	__u64 tensor = caller->record.subject, list[2];

	caller->record.subject = 0;
	read_backend(caller, counter_offset);
	if (shape == COLLECTIVE_GLOO_LIST) {
		bpf_probe_read_user(list, sizeof(list), (void *)tensor);
		tensor = list[1] - list[0] == sizeof(void *) ? list[0] : 0;
	}
	if (tensor)
		read_tensor(caller, tensor);
}

/* Fills the record, and returns whether it is to be emitted now. */
static __noinline bool decode(struct collective_caller *caller, __u64 frame,
			      const struct collective_target *target)
{
	struct collective_record *record = &caller->record;
	const struct collective_signature *signature =
		&collective_signatures[record->function % COLLECTIVE_MAX_FUNCTIONS];

	record->communicator = argument_at(caller, signature->communicator);
	record->subject = argument_at(caller, signature->subject);
	record->peer = signature->peer ? argument_at(caller, signature->peer) : -1;
	record->group_ns = caller->group_depth ? caller->group_ns : 0;
	switch (signature->shape) {
	case COLLECTIVE_GROUP_START:
		if (!caller->group_depth++)
			caller->group_ns = record->header.time_ns;
		return false;
	case COLLECTIVE_GROUP_END:
		caller->group_depth -= !!caller->group_depth;
		return false;
	case COLLECTIVE_INIT:
	case COLLECTIVE_INIT_SHARED:
		record->id_hash =
			hash_id(caller, signature->shape == COLLECTIVE_INIT ? frame + sizeof(void *)
									    : caller->arguments[4]);
		record->size = caller->arguments[1];
		record->rank = caller->arguments[2];
		/* fall through */
	case COLLECTIVE_SPLIT:
		caller->making = true;
		return false;
	case COLLECTIVE_NCCL:
		record->type = argument_at(caller, signature->subject + 1);
		if (target->rank_offset)
			bpf_probe_read_user(&record->rank, 2 * sizeof(record->rank),
					    (void *)record->communicator + target->rank_offset);
		break;
	case COLLECTIVE_GLOO:
	case COLLECTIVE_GLOO_LIST:
		read_gloo(caller, signature->shape, target->counter_offset);
		break;
	default:
		return true;
	}
	return record->header.time_ns >= target->since_ns &&
	       record->header.time_ns < target->until_ns;
}

/* Starts the caller's record. NULL if the call is not to be looked at. */
static __noinline struct collective_caller *describe_call(struct pt_regs *regs, bool *wants_stack)
{
	union probe_cookie cookie = { .word = bpf_get_attach_cookie(regs) };
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 frame = PT_REGS_SP(regs) + cookie.stack_bytes;
	const struct collective_target *target;
	struct collective_caller *caller;
	__u32 pid = task_pid(task), shape;

	target = bpf_map_lookup_elem(&collective_targets, &pid);
	if (!target)
		return NULL;
	caller = current_caller() ?: add_caller();
	if (!caller) {
		lose_call();
		return NULL;
	}
	caller->traps++;
	shape = collective_signatures[cookie.function % COLLECTIVE_MAX_FUNCTIONS].shape;
	if (caller->since_ns != target->since_ns)
		caller->group_depth = caller->making = 0;
	caller->since_ns = target->since_ns;
	/* While a communicator is made, its record is in use, and the calls are NCCL's own. */
	if (caller->making && (shape == COLLECTIVE_GROUP_START || shape == COLLECTIVE_GROUP_END ||
			       shape == COLLECTIVE_END))
		return NULL;
	caller->making = false; /* its return was missed, or the plugin has taken over */
#pragma unroll
	for (int i = 0; i < ARGUMENTS; i++)
		caller->arguments[i] = argument(regs, frame, i);
	__builtin_memset(&caller->record, 0, sizeof(caller->record));
	record__init(&caller->record.header, RECORD_COLLECTIVE, task);
	caller->record.function = cookie.function;
	caller->record.type = -1;
	caller->record.sequence = -1;
	if (!decode(caller, frame, target))
		return NULL;
	if (shape == COLLECTIVE_TICKET)
		*wants_stack = caller->record.subject;
	else if (shape != COLLECTIVE_END)
		*wants_stack = bpf_get_prandom_u32() % target->stack_every == 0;
	return caller;
}

static __always_inline void sign(struct collective_caller *caller)
{
	caller->record.dropped = collectives_dropped;
	caller->record.traps = caller->traps;
	caller->record.cost_ns = caller->cost_ns;
	caller->traps = caller->cost_ns = 0;
}

SEC("uprobe")
int collective(struct pt_regs *regs)
{
	struct collective_caller *caller;
	struct collective_record *record;
	bool wants_stack = false;

	if (!task_in_scope(bpf_get_current_task_btf()))
		return 0;
	caller = describe_call(regs, &wants_stack);
	if (!caller)
		return 0;
	record = &caller->record;
	sign(caller);
	if (!wants_stack ||
	    snapshot__emit(regs, &launches, SNAPSHOT_IN_UPROBE, &record->header, sizeof(*record))) {
		if (wants_stack)
			counter__add(COUNTER_COLLECTIVE_STACKS_SHED);
		/* The plugin says so when its ring appears, and may be waiting for the agent. */
		if (bpf_ringbuf_output(&launches, record, sizeof(*record),
				       record->communicator || record->subject
					       ? ring__wakeup_flags(&launches)
					       : BPF_RB_FORCE_WAKEUP))
			lose_call();
	}
	caller->cost_ns = bpf_ktime_get_ns() - record->header.time_ns;
	return 0;
}

SEC("uretprobe")
int communicator_made(struct pt_regs *regs)
{
	struct collective_caller *caller;
	struct collective_record *record;

	if (!task_in_scope(bpf_get_current_task_btf()))
		return 0;
	caller = current_caller();
	if (!caller || !caller->making)
		return 0;
	caller->making = false;
	record = &caller->record;
	bpf_probe_read_user(&record->subject, sizeof(record->subject), (void *)record->subject);
	sign(caller);
	if (bpf_ringbuf_output(&launches, record, sizeof(*record), BPF_RB_FORCE_WAKEUP))
		lose_call();
	return 0;
}
