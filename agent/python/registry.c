#include "agent/python/registry.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <sys/sysmacros.h>

#include "agent/stacks/space.h"
#include "common/hash.h"
#include "common/log.h"
#include "lockstep.skel.h"

#define REMEMBERED_NOTICES 64

struct registry {
	struct recorder *recorder;
	struct bpf_map *runtimes, *files;
	VECTOR(struct interpreter *) interpreters;
	uint64_t notices[REMEMBERED_NOTICES]; /* hashes of the builds that we have warned of */
	size_t notice_count;
};

static void notice_once(struct registry *registry, const struct interpreter *interpreter,
			const char *path)
{
	const char *build_id = object__build_id(interpreter->object);
	const char *key = *build_id ? build_id : path;
	uint64_t hash = XXH3_64bits(key, strlen(key));

	for (size_t i = 0; i < MIN(registry->notice_count, REMEMBERED_NOTICES); i++)
		if (registry->notices[i] == hash)
			return;
	registry->notices[registry->notice_count++ % REMEMBERED_NOTICES] = hash;
	log_warn("%s is %s of Python, so its stacks have native frames only; for Python frames, "
		 "use a default build of CPython 3.9 to 3.14",
		 path, interpreter->unsupported);
}

static uint64_t kernel_device(const struct mapping *mapping)
{
	return major(mapping->device) << KERNEL_MINOR_BITS | minor(mapping->device);
}

/* While we hold the file open, its inode cannot pass to another. */
static void publish_file(const struct registry *registry, struct interpreter *interpreter,
			 const struct mapping *mapping)
{
	struct python_runtime runtime = interpreter->runtime;

	bpf_map_delete_elem(bpf_map__fd(registry->files), &interpreter->file);
	interpreter->file = (struct python_file){
		.inode = mapping->inode,
		.offset = mapping->offset,
		.device = kernel_device(mapping),
	};
	runtime.runtime += mapping->bias - mapping->start;
	runtime.code_type += mapping->bias - mapping->start;
	bpf_map_update_elem(bpf_map__fd(registry->files), &interpreter->file, &runtime, BPF_ANY);
}

/* Returns a new reference, or NULL if the file is not CPython. */
static struct interpreter *get_interpreter(struct registry *registry, const struct mapping *mapping)
{
	struct object *object = mapping->object;
	struct interpreter *interpreter;

	vector__each(known, &registry->interpreters) {
		if ((*known)->object != object)
			continue;
		/* On btrfs and overlayfs, stat() gave an expected file other numbers. */
		if (!(*known)->unsupported[0] && (*known)->file.device != kernel_device(mapping))
			publish_file(registry, *known, mapping);
		(*known)->references++;
		return *known;
	}
	interpreter = interpreter__is_in(object) ? interpreter__new(object) : NULL;
	if (interpreter && vector__push(&registry->interpreters, interpreter)) {
		interpreter__free(interpreter);
		return NULL;
	}
	if (interpreter && interpreter->unsupported[0])
		notice_once(registry, interpreter, mapping->path);
	else if (interpreter)
		publish_file(registry, interpreter, mapping);
	return interpreter;
}

static void put_interpreter(struct registry *registry, struct interpreter *interpreter)
{
	if (--interpreter->references)
		return;
	vector__each(known, &registry->interpreters) {
		if (*known == interpreter) {
			*known = registry->interpreters.items[--registry->interpreters.count];
			break;
		}
	}
	bpf_map_delete_elem(bpf_map__fd(registry->files), &interpreter->file);
	interpreter__free(interpreter);
}

void registry__expect(struct registry *registry, const struct mapping *mapping)
{
	if (mapping->object)
		get_interpreter(registry, mapping);
}

const struct python_process *python_process__of(const struct process *process)
{
	const struct python_process *slot = process->slots[PROCESS_SLOT_PYTHON];

	return slot && !slot->interpreter->unsupported[0] ? slot : NULL;
}

struct python_runtime python_process__runtime(const struct python_process *slot)
{
	struct python_runtime runtime = slot->interpreter->runtime;

	runtime.runtime += slot->bias;
	runtime.code_type += slot->bias;
	runtime.salt = slot->salt;
	return runtime;
}

static void tell_walker(struct registry *registry, struct process *process, uint64_t update_flags)
{
	const struct python_process *slot = python_process__of(process);
	struct python_runtime runtime;

	if (!slot) {
		recorder__lose(registry->recorder, process->subject, LOSS_PYTHON_UNSUPPORTED, 1);
		return;
	}
	runtime = python_process__runtime(slot);
	if (bpf_map_update_elem(bpf_map__fd(registry->runtimes), &process->pid, &runtime,
				update_flags) &&
	    errno != EEXIST)
		log_warn_limited("python: cannot follow process %u: %s", process->pid,
				 strerror(errno));
}

static void adopt(struct registry *registry, struct process *process, struct python_process slot,
		  uint64_t update_flags)
{
	process->slots[PROCESS_SLOT_PYTHON] = malloc(sizeof(slot));
	if (!process->slots[PROCESS_SLOT_PYTHON]) {
		put_interpreter(registry, slot.interpreter);
		return;
	}
	memcpy(process->slots[PROCESS_SLOT_PYTHON], &slot, sizeof(slot));
	tell_walker(registry, process, update_flags);
}

/* BPF has done the same at the fork, unless the parent was not yet known by then. */
static void on_start(void *context, struct process *process, struct process *parent)
{
	const struct python_process *slot = parent ? parent->slots[PROCESS_SLOT_PYTHON] : NULL;

	if (!slot)
		return;
	slot->interpreter->references++;
	adopt(context, process, *slot, BPF_NOEXIST);
}

/* A process with two copies of CPython runs the first: that is the one its libraries bind to. */
static void on_mapping(void *context, struct process *process, const struct mapping *mapping)
{
	struct python_process *slot = process->slots[PROCESS_SLOT_PYTHON];
	struct python_process found = { .bias = mapping->bias };
	struct registry *registry = context;

	if (slot && slot->interpreter->object == mapping->object && slot->bias != mapping->bias) {
		slot->bias = mapping->bias; /* unloaded and loaded again */
		tell_walker(registry, process, BPF_ANY);
	}
	if (slot || !mapping->object)
		return;
	found.interpreter = get_interpreter(registry, mapping);
	if (!found.interpreter)
		return;
	if (getrandom(&found.salt, sizeof(found.salt), GRND_INSECURE) < 0)
		found.salt = process->subject->start_ns;
	adopt(registry, process, found, BPF_ANY);
}

static void free_slot(struct registry *registry, struct process *process)
{
	struct python_process *slot = process->slots[PROCESS_SLOT_PYTHON];

	put_interpreter(registry, slot->interpreter);
	free(slot);
	process->slots[PROCESS_SLOT_PYTHON] = NULL;
}

/* We may have told BPF of the old program after its exec. What BPF has found since must stay. */
static void on_exec(void *context, struct process *process)
{
	const struct python_process *slot = process->slots[PROCESS_SLOT_PYTHON];
	struct registry *registry = context;
	int runtimes = bpf_map__fd(registry->runtimes);
	struct python_runtime runtime;

	if (!slot)
		return;
	if (!bpf_map_lookup_elem(runtimes, &process->pid, &runtime) && runtime.salt == slot->salt)
		bpf_map_delete_elem(runtimes, &process->pid);
	free_slot(registry, process);
}

static void on_end(void *context, struct process *process)
{
	struct registry *registry = context;

	if (!process->slots[PROCESS_SLOT_PYTHON])
		return;
	bpf_map_delete_elem(bpf_map__fd(registry->runtimes), &process->pid);
	free_slot(registry, process);
}

struct registry *registry__new(const struct pipeline_parts *parts)
{
	const struct lockstep_bpf *skeleton = kernel__skeleton(parts->kernel);
	struct registry *registry = calloc(1, sizeof(*registry));
	const struct process_observer observer = {
		.on_start = on_start,
		.on_exec = on_exec,
		.on_mapping = on_mapping,
		.on_exit = on_end,
		.context = registry,
	};

	if (!registry || processes__observe(parts->processes, &observer)) {
		free(registry);
		return NULL;
	}
	registry->recorder = parts->recorder;
	registry->runtimes = skeleton->maps.python_runtimes;
	registry->files = skeleton->maps.python_files;
	return registry;
}

void registry__free(struct registry *registry)
{
	if (!registry)
		return;
	vector__each(interpreter, &registry->interpreters)
		interpreter__free(*interpreter);
	vector__free(&registry->interpreters);
	free(registry);
}
