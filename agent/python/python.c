#include "agent/python/python.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "agent/python/forecast.h"
#include "agent/python/registry.h"
#include "agent/python/splice.h"
#include "agent/python/walker.h"
#include "common/clock.h"
#include "common/log.h"
#include "bpf/launch_records.h"
#include "lockstep.skel.h"

/* A read takes about a microsecond. The burst covers a job's start; the rate bounds the cost. */
#define QUALIFIER_BURST_READS 1000000
#define QUALIFIER_READS_PER_S 5000

struct python {
	struct pool *pool;
	struct recorder *recorder;
	struct lockstep_bpf *skeleton;
	struct ring_buffer *code_ring;
	struct codes *codes;
	struct registry *registry;
	uint32_t qualifier_budget;
	uint64_t refilled_ns;
	thread_states listed; /* of the process whose sleepers were last walked in this turn */
	uint32_t listed_pid;
	uint64_t listed_ns;
	const struct frame *gil_mark, *gc_mark, *unreadable;
	const struct frame *named[PYTHON_MAX_FRAMES];
};

static void retract_code(void *context, uint64_t id)
{
	const struct python *python = context;
	uint32_t slot = id % PYTHON_KNOWN_CODES;
	const struct python_known none = { 0 };

	bpf_map_update_elem(bpf_map__fd(python->skeleton->maps.python_known), &slot, &none,
			    BPF_ANY);
}

/* A code that cannot be kept is missed, and counted, when a stack names it. */
static int on_code(void *context, void *record, size_t bytes)
{
	struct python *python = context;

	codes__add(python->codes, record, bytes);
	return 0;
}

static int start(void *context)
{
	struct python *python = context;
	int err;

	python->code_ring = ring_buffer__new(bpf_map__fd(python->skeleton->maps.python_codes),
					     on_code, python, NULL);
	if (python->code_ring)
		return 0;
	err = -errno;
	log_error("python: cannot map the ring of code objects: %s", strerror(-err));
	return err;
}

static uint64_t tick(void *context, uint64_t now_ns)
{
	struct python *python = context;
	uint64_t seconds = (now_ns - python->refilled_ns) / NS_PER_S;

	python->refilled_ns += seconds * NS_PER_S;
	python->qualifier_budget = MIN(python->qualifier_budget + seconds * QUALIFIER_READS_PER_S,
				       QUALIFIER_BURST_READS);
	python->listed_pid = 0;
	ring_buffer__consume(python->code_ring);
	codes__age(python->codes, now_ns);
	return LOOP_NEVER;
}

static const struct frame *hold_frame(struct pool *pool, Wire__FrameKind kind, const char *name)
{
	const struct frame *frame = pool__frame(
		pool, &(struct frame){ .kind = kind, .name = pool__string(pool, name) });

	pool__hold(frame);
	return frame;
}

int python__new(const struct pipeline_parts *parts, struct python **out)
{
	struct python *python = calloc(1, sizeof(*python));
	const struct loop_module module = { .start = start, .tick = tick, .context = python };

	if (!python)
		return -ENOMEM;
	python->pool = parts->pool;
	python->recorder = parts->recorder;
	python->qualifier_budget = QUALIFIER_BURST_READS;
	python->skeleton = kernel__skeleton(parts->kernel);
	python->codes = codes__new(parts->pool, retract_code, python);
	python->gil_mark = hold_frame(parts->pool, WIRE__FRAME_KIND__FRAME_MARK, "[GIL wait]");
	python->gc_mark = hold_frame(parts->pool, WIRE__FRAME_KIND__FRAME_MARK, "[Python GC]");
	python->unreadable =
		hold_frame(parts->pool, WIRE__FRAME_KIND__FRAME_MARK, "[unreadable Python frame]");
	python->registry = registry__new(parts);
	if (!python->codes || !python->registry || loop__add(parts->loop, &module)) {
		python__free(python);
		return -ENOMEM;
	}
	*out = python;
	return 0;
}

void python__free(struct python *python)
{
	if (!python)
		return;
	registry__free(python->registry);
	ring_buffer__free(python->code_ring);
	codes__free(python->codes);
	vector__free(&python->listed);
	pool__drop(python->gil_mark);
	pool__drop(python->gc_mark);
	pool__drop(python->unreadable);
	free(python);
}

void python__expect(struct python *python, struct stacks *stacks, const char *program)
{
	struct address_space *space = address_space__new(stacks, (uint32_t)getpid());

	if (!space)
		return;
	forecast__map(space, program);
	for (size_t i = 0; i < address_space__count(space); i++)
		registry__expect(python->registry, address_space__at(space, i));
	address_space__free(space);
}

/* A code is announced before the first stack that names it, but in a ring of its own. */
static struct code *find_code(struct python *python, uint64_t id)
{
	struct code *code = codes__find(python->codes, id);

	if (code || !id)
		return code;
	ring_buffer__consume(python->code_ring);
	code = codes__find(python->codes, id);
	if (!code)
		retract_code(python, id);
	return code;
}

/* Fills python->named. Returns whether every frame has its name. */
static bool name_frames(struct python *python, const struct process *process,
			const struct splice *splice)
{
	const struct qualifier qualifier = {
		.pool = python->pool,
		.space = process->space,
		.interpreter = splice->interpreter,
		.bias = splice->bias,
		.budget = &python->qualifier_budget,
	};
	bool whole = true;

	for (size_t i = 0; i < splice->python_count; i++) {
		uint32_t position = splice->python[i].position & ~PYTHON_FRAME_ENTRY;
		struct code *code = find_code(python, splice->python[i].code);

		if (code) {
			code__qualify(code, &qualifier);
			python->named[i] = code__frame(code, python->pool, position);
		} else {
			python->named[i] = python->unreadable;
			whole = false;
		}
	}
	return whole;
}

size_t python__splice(struct python *python, struct process *process, const void *area,
		      size_t area_bytes, const struct native_frame *native, size_t native_count,
		      const struct frame **out, size_t capacity, bool *truncated)
{
	const struct python_process *slot = python_process__of(process);
	const struct python_stack *stack = area;
	struct splice splice = {
		.native = native,
		.native_count = native_count,
		.named = python->named,
		.gil_mark = python->gil_mark,
		.gc_mark = python->gc_mark,
		.truncated = *truncated,
	};
	size_t count;

	if (!slot) {
		for (count = 0; count < MIN(native_count, capacity); count++)
			out[count] = native[count].frame;
		*truncated |= count < native_count;
		return count;
	}
	splice.interpreter = slot->interpreter;
	splice.bias = slot->bias;
	if (area_bytes >= PYTHON_STACK_BYTES(0) && stack->count <= PYTHON_MAX_FRAMES &&
	    area_bytes >= PYTHON_STACK_BYTES(stack->count)) {
		splice.python = stack->frames;
		splice.python_count = stack->count;
		splice.flags = stack->flags;
	}
	if (!name_frames(python, process, &splice) ||
	    splice.flags & (PYTHON_STACK_CUT | PYTHON_STACK_DAMAGED) ||
	    (!splice.python_count && splice__count_evals(&splice)))
		recorder__lose(python->recorder, process->subject, LOSS_PYTHON_STACKS_UNREADABLE,
			       1);
	count = splice__merge(&splice, out, capacity);
	*truncated = splice.truncated;
	return count;
}

size_t python__walk_sleeping(struct python *python, struct process *process,
			     uint64_t thread_pointer, uint64_t asleep_ns,
			     struct python_stack *stack)
{
	const struct python_process *slot = python_process__of(process);
	struct python_runtime runtime;

	if (!slot)
		return 0;
	runtime = python_process__runtime(slot);
	if (python->listed_pid != process->pid || python->listed_ns < asleep_ns) {
		python->listed_pid = process->pid;
		python->listed_ns = clock__monotonic_ns();
		walker__list(&runtime, process->space, &python->listed);
	}
	return walker__walk(&runtime, process->space, &python->listed, thread_pointer,
			    python->codes, stack);
}
