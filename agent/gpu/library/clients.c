#include "agent/gpu/library/clients.h"

#include <errno.h>
#include <string.h>

#include "agent/gpu/library/library.h"
#include "agent/gpu/tracer.h"
#include "agent/stacks/space.h"
#include "bpf/cupti_records.h"
#include "common/log.h"
#include "lockstep.skel.h"

/* A process may hold several: PyTorch's and Triton's, for one. */
#define MAX_FILES 4
/* Where our Python package runs torch.profiler, on the CPU only. */
#define OWN_PROFILER_FILE "/lockstep/_torch_profile.py"

static const struct {
	const char *symbol;
	enum gpu_other_client hold;
} functions[] = {
	{ "cuptiSubscribe", GPU_OTHER_CLIENT_PRESENT },
	{ "cuptiSubscribe_v2", GPU_OTHER_CLIENT_PRESENT },
	{ "cuptiActivityRegisterCallbacks", GPU_OTHER_CLIENT_RECORDS },
	{ "cuptiActivityRegisterCallbacks_v2", GPU_OTHER_CLIENT_RECORDS },
	{ "cuptiActivityEnable", GPU_OTHER_CLIENT_RECORDS },
	{ "cuptiActivityEnable_v2", GPU_OTHER_CLIENT_RECORDS },
	{ "cuptiActivityEnableContext", GPU_OTHER_CLIENT_RECORDS },
	{ "cuptiActivityEnableAndDump", GPU_OTHER_CLIENT_RECORDS },
};

struct clients {
	struct pipeline_parts parts;
	struct prober *prober;
};

struct watch {
	struct clients *clients;
	/* A forked child, such as a data loader's worker, is not probed unless it starts CUDA. */
	bool deferred;
	size_t count;
	struct {
		struct object *object; /* held */
		struct probe_link *link;
	} files[MAX_FILES];
	struct other_client other;
};

/* Wheels that bundle a library rename it, as in libcupti-1a2b3c4d.so.12. */
static bool is_named(struct object *object, const char *prefix)
{
	return object && !strncmp(object__name(object), prefix, strlen(prefix));
}

static bool is_cupti(struct object *object)
{
	return is_named(object, "libcupti.so") || is_named(object, "libcupti-");
}

static void probe(const struct watch *watch, uint32_t pid, struct object *object,
		  struct probe_link **link)
{
	struct probe_point points[ARRAY_SIZE(functions)] = {};
	struct symbol symbol;
	size_t count = 0;
	int err;

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		if (!object__find_export(object, functions[i].symbol, &symbol) &&
		    !object__address_to_offset(object, symbol.address, &points[count].offset))
			points[count++].cookie.function = i;
	if (!count)
		return;
	err = prober__attach(watch->clients->prober, object__fd(object), points, count, pid, link);
	if (!err)
		log_debug("gpu: watching %s in process %u", object__name(object), pid);
	else if (err != -ESRCH)
		log_warn_limited("gpu: cannot probe %s: %s; another profiler in process %u may go "
				 "unnoticed",
				 object__name(object), strerror(-err), pid);
}

const struct other_client *clients__watch(struct process *process)
{
	struct watch *watch = process->slots[PROCESS_SLOT_CUPTI];

	if (!watch)
		return NULL;
	for (size_t i = 0; i < watch->count && watch->deferred; i++)
		probe(watch, process->pid, watch->files[i].object, &watch->files[i].link);
	watch->deferred = false;
	return watch->other.hold ? &watch->other : NULL;
}

static struct watch *watch_of(struct clients *clients, struct process *process)
{
	struct watch *watch = process->slots[PROCESS_SLOT_CUPTI] ?: calloc(1, sizeof(*watch));

	if (watch)
		watch->clients = clients;
	process->slots[PROCESS_SLOT_CUPTI] = watch;
	return watch;
}

static void on_start(void *context, struct process *process, struct process *parent)
{
	const struct watch *parents = parent ? parent->slots[PROCESS_SLOT_CUPTI] : NULL;
	struct watch *watch = parents ? watch_of(context, process) : NULL;

	if (watch) {
		watch->deferred = true;
		watch->other = parents->other;
	}
}

static void on_mapping(void *context, struct process *process, const struct mapping *mapping)
{
	struct watch *watch = is_cupti(mapping->object) ? watch_of(context, process) : NULL;

	if (!watch || watch->count == MAX_FILES)
		return;
	for (size_t i = 0; i < watch->count; i++)
		if (watch->files[i].object == mapping->object)
			return;
	object__hold(mapping->object);
	watch->files[watch->count].object = mapping->object;
	if (!watch->deferred)
		probe(watch, process->pid, mapping->object, &watch->files[watch->count].link);
	watch->count++;
}

static void forget(void *context, struct process *process)
{
	struct watch *watch = process->slots[PROCESS_SLOT_CUPTI];
	const struct clients *clients = context;

	for (size_t i = 0; watch && i < watch->count; i++) {
		prober__detach(clients->prober, watch->files[i].link);
		object__drop(watch->files[i].object);
	}
	free(watch);
	process->slots[PROCESS_SLOT_CUPTI] = NULL;
}

/* The innermost Python frame that is not PyTorch's own, or NULL. */
static const struct frame *find_user(const struct stack *stack)
{
	for (uint32_t i = 0; stack && i < stack->count; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->kind == WIRE__FRAME_KIND__FRAME_PYTHON && frame->file && frame->name &&
		    !strstr(frame->file, "/torch/"))
			return frame;
	}
	return NULL;
}

static void describe(struct other_client *other, const char *symbol, const struct frame *user,
		     struct object *caller)
{
	if (user)
		snprintf(other->origin, sizeof(other->origin), "%s from %.80s (%.80s:%u)", symbol,
			 user->name, basename(user->file), user->line);
	else
		snprintf(other->origin, sizeof(other->origin), "%s from %.160s", symbol,
			 caller ? object__name(caller) : "generated code");
}

static void on_record(void *context, const struct record_header *header, size_t bytes)
{
	const struct cupti_call_record *call = (const struct cupti_call_record *)header;
	const struct clients *clients = context;
	struct process *process = processes__find(clients->parts.processes, header->pid);
	struct watch *watch = process ? process->slots[PROCESS_SLOT_CUPTI] : NULL;
	const struct frame *user = NULL;
	const struct mapping *mapping;
	struct library *library;
	struct object *caller;
	struct resolved hit;

	if (!watch || bytes < sizeof(*call) || call->function >= ARRAY_SIZE(functions))
		return;
	mapping = address_space__find(process->space, call->caller);
	caller = mapping ? mapping->object : NULL;
	if (is_named(caller, "liblockstep.so") || is_cupti(caller) ||
	    watch->other.hold >= functions[call->function].hold)
		return;
	if (!resolver__resolve(clients->parts.resolver, header, bytes, &hit))
		user = find_user(hit.stack);
	library = tracer__library(process->slots[PROCESS_SLOT_GPU]);
	if (user && strstr(user->file, OWN_PROFILER_FILE)) {
		if (library && functions[call->function].hold == GPU_OTHER_CLIENT_RECORDS)
			library__reclaim(library);
		return;
	}
	if (!watch->other.hold)
		describe(&watch->other, functions[call->function].symbol, user, caller);
	watch->other.hold = functions[call->function].hold;
	watch->other.called_ns = header->time_ns;
	if (library)
		library__give_way(library, &watch->other);
}

struct clients *clients__new(const struct pipeline_parts *parts, bool perf_uprobes)
{
	struct clients *clients = calloc(1, sizeof(*clients));
	const struct process_observer observer = { on_start, forget, on_mapping, forget, clients };

	if (!clients)
		return NULL;
	clients->parts = *parts;
	clients->prober =
		prober__new(kernel__skeleton(parts->kernel)->progs.cupti_call, perf_uprobes);
	if (!clients->prober || processes__observe(parts->processes, &observer)) {
		clients__free(clients);
		return NULL;
	}
	kernel__handle(parts->kernel, RECORD_CUPTI_CALL, on_record, clients);
	return clients;
}

void clients__free(struct clients *clients)
{
	if (clients)
		prober__free(clients->prober);
	free(clients);
}
