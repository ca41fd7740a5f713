#include "agent/processes/resolver.h"

#include <errno.h>
#include <string.h>

#include "agent/python/python.h"
#include "agent/stacks/stacks.h"
#include "common/macros.h"

#define CACHE_LINE_BYTES 64
#define PREFETCH_BYTES 16384UL

struct resolver {
	struct resolver_options options;
	bool sheds_stacks;
	struct native_frame native[STACK_MAX_FRAMES];
	const struct frame *frames[STACK_MAX_FRAMES];
	uint64_t repaired[SNAPSHOT_MAX_STACK_BYTES / sizeof(uint64_t)];
};

struct resolver *resolver__new(const struct resolver_options *options)
{
	struct resolver *resolver = calloc(1, sizeof(*resolver));

	if (resolver)
		resolver->options = *options;
	return resolver;
}

void resolver__free(struct resolver *resolver)
{
	free(resolver);
}

static size_t add_kernel_frames(struct resolver *resolver, const struct stack_snapshot *snapshot)
{
	size_t count = 0;

	for (size_t i = 0; i < snapshot->kernel_frames && i < SNAPSHOT_MAX_KERNEL_FRAMES; i++) {
		resolver->frames[count] = stacks__kernel_frame(
			resolver->options.stacks, snapshot->kernel_addresses[i], i > 0);
		count += resolver->frames[count] != NULL;
	}
	return count;
}

/* The stack copy, with the return addresses that return probes have taken out of it. */
static const void *stack_of(struct resolver *resolver, const struct stack_snapshot *snapshot)
{
	uint64_t *words = resolver->repaired;

	if (!snapshot->trampoline || snapshot->stack_bytes > sizeof(resolver->repaired))
		return snapshot + 1;
	memcpy(words, snapshot + 1, snapshot->stack_bytes);
	for (size_t i = 0; i < SNAPSHOT_MAX_DIVERSIONS; i++) {
		uint64_t at =
			(snapshot->diversions[i].slot - snapshot->stack_address) / sizeof(*words);

		if (at < snapshot->stack_bytes / sizeof(*words) &&
		    words[at] == snapshot->trampoline)
			words[at] = snapshot->diversions[i].address;
	}
	return words;
}

/* Each step of an unwind depends on the last, so it would meet the cache misses one at a time. */
static void prefetch_stack(const struct unwind_input *input)
{
	for (size_t at = 0; at < MIN(input->stack_bytes, PREFETCH_BYTES); at += CACHE_LINE_BYTES)
		__builtin_prefetch((const char *)input->stack + at);
}

static struct unwind_result unwind(struct resolver *resolver, struct process *process,
				   const struct stack_snapshot *snapshot, size_t capacity)
{
	struct unwind_input input = {
		.stack_address = snapshot->stack_address,
		.stack = stack_of(resolver, snapshot),
		.stack_bytes = snapshot->stack_bytes,
	};
	struct unwind_result result;

	_Static_assert(sizeof(input.registers) == sizeof(snapshot->registers), "the same order");
	prefetch_stack(&input);
	memcpy(input.registers, snapshot->registers, sizeof(input.registers));
	result = unwind__stack(process->space, &input, resolver->native, capacity);
	if (result.unmapped && processes__refresh(resolver->options.processes, process))
		result = unwind__stack(process->space, &input, resolver->native, capacity);
	if (result.damaged)
		recorder__lose(resolver->options.recorder, process->subject, LOSS_STACKS_DAMAGED,
			       1);
	return result;
}

static size_t add_user_frames(struct resolver *resolver, struct process *process,
			      const struct stack_snapshot *snapshot, size_t used, bool *truncated)
{
	struct unwind_result result = unwind(resolver, process, snapshot, STACK_MAX_FRAMES - used);
	const char *python_area = (const char *)(snapshot + 1) + snapshot->stack_bytes;

	*truncated = !result.complete;
	return python__splice(resolver->options.python, process, python_area,
			      snapshot->python_bytes, resolver->native, result.count,
			      resolver->frames + used, STACK_MAX_FRAMES - used, truncated);
}

void resolver__shed_stacks(struct resolver *resolver, bool on)
{
	resolver->sheds_stacks = on;
}

static const struct stack *shed_stack(struct resolver *resolver, const struct process *process)
{
	struct pool *pool = resolver->options.pool;
	const struct frame mark = { .name = pool__string(pool, "[memory limit]"),
				    .kind = WIRE__FRAME_KIND__FRAME_MARK };
	const struct frame *frame = pool__frame(pool, &mark);

	recorder__lose(resolver->options.recorder, process->subject, LOSS_STACKS_SHED, 1);
	return frame ? pool__stack(pool, &frame, 1, true) : NULL;
}

const struct stack *resolver__stack(struct resolver *resolver, struct process *process,
				    const struct stack_snapshot *snapshot)
{
	bool truncated = false;
	size_t count;

	if (resolver->sheds_stacks)
		return shed_stack(resolver, process);
	count = add_kernel_frames(resolver, snapshot);
	if (!(snapshot->flags & SNAPSHOT_NO_USER))
		count += add_user_frames(resolver, process, snapshot, count, &truncated);
	if (truncated)
		recorder__lose(resolver->options.recorder, process->subject, LOSS_STACKS_TRUNCATED,
			       1);
	return pool__stack(resolver->options.pool, resolver->frames, count, truncated);
}

static const struct stack_snapshot *snapshot_of(const struct record_header *record, size_t bytes)
{
	const struct stack_snapshot *snapshot =
		(const void *)((const char *)record + record->snapshot_offset);
	size_t head_bytes = record->snapshot_offset + sizeof(*snapshot);

	if (bytes < head_bytes ||
	    bytes - head_bytes < (size_t)snapshot->stack_bytes + snapshot->python_bytes)
		return NULL;
	return snapshot;
}

static int resolve(struct resolver *resolver, const struct record_header *record, size_t bytes,
		   struct resolved *out)
{
	const struct stack_snapshot *snapshot;
	char name[COMM_BYTES] = "";

	out->process = processes__of_record(resolver->options.processes, record);
	if (!out->process)
		return -ENOMEM;
	memcpy(name, record->comm, sizeof(name) - 1);
	out->thread =
		pool__thread(resolver->options.pool, out->process->subject, record->tid, name);
	if (!out->thread)
		return -ENOMEM;
	if (!record->snapshot_offset)
		return 0;
	snapshot = snapshot_of(record, bytes);
	if (!snapshot)
		return -EBADMSG;
	out->stack = resolver__stack(resolver, out->process, snapshot);
	return out->stack ? 0 : -ENOMEM;
}

int resolver__resolve(struct resolver *resolver, const struct record_header *record, size_t bytes,
		      struct resolved *out)
{
	int err;

	*out = (struct resolved){ 0 };
	err = resolve(resolver, record, bytes, out);
	if (err)
		recorder__lose(resolver->options.recorder,
			       out->process ? out->process->subject : NULL, LOSS_EVENTS_DROPPED, 1);
	return err;
}
