/*
 * profiler.c - drives a profiler plugin through version 5 of the interface, or through version 4
 * with SIMGPU_NCCL_PROFILER=4. It fills descriptors by offset, so that it shares no declaration
 * with the plugin that it tests.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "tests/simgpu/nccl/task.h"

enum {
	GROUP = 1,
	COLL = 2,
	P2P = 4,
	COLL_API = 512,
	P2P_API = 1024,
	KERNEL_LAUNCH = 2048,
};

/* Every member starts on a word, but for the two bytes before a collective's algorithm. */
struct descriptor {
	uint64_t type, parent, rank;
	uint64_t words[12];
};

static const struct {
	const char *name;
	void *init;
	int (*start_event)(void *context, void **handle, struct descriptor *descriptor);
	int (*stop_event)(void *handle);
	void *record_state;
	int (*finalize)(void *context);
} * plugin;
static bool old_version;
static int mask;

static const char *const type_names[ncclNumTypes] = {
	"ncclInt8",    "ncclUint8",    "ncclInt32",      "ncclUint32",
	"ncclInt64",   "ncclUint64",   "ncclFloat16",    "ncclFloat32",
	"ncclFloat64", "ncclBfloat16", "ncclFloat8e4m3", "ncclFloat8e5m2",
};

static void load(void)
{
	const char *path = getenv("NCCL_PROFILER_PLUGIN");
	void *library = path && *path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;

	old_version = sim__setting("SIMGPU_NCCL_PROFILER", 5) == 4;
	if (library)
		plugin = dlsym(library, old_version ? "ncclProfiler_v4" : "ncclProfiler_v5");
}

void profiler__start(ncclComm_t comm)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int (*init_v4)(void **, int *, const char *, uint64_t, int, int, int, void *);
	int (*init_v5)(void **, uint64_t, int *, const char *, int, int, int, void *);
	void **context = &comm->profiler;

	pthread_once(&once, load);
	if (!plugin)
		return;
	init_v4 = plugin->init;
	init_v5 = plugin->init;
	if (old_version
		    ? init_v4(context, &mask, NULL, comm->hash, 1, comm->size, comm->rank, NULL)
		    : init_v5(context, comm->hash, &mask, NULL, 1, comm->size, comm->rank, NULL))
		plugin = NULL;
}

void profiler__end(ncclComm_t comm)
{
	if (plugin && comm->profiler)
		plugin->finalize(comm->profiler);
}

static void *report(ncclComm_t comm, int wanted_by, struct descriptor descriptor)
{
	void *handle = NULL;

	if (!plugin || !(mask & wanted_by) || (old_version && descriptor.type > UINT8_MAX))
		return NULL;
	if (old_version)
		descriptor.type |= 0xa5a5a5a5a5a5a500; /* padding, in that version */
	descriptor.rank = comm->rank;
	plugin->start_event(comm->profiler, &handle, &descriptor);
	if (handle && (uint8_t)descriptor.type != GROUP)
		plugin->stop_event(handle);
	return handle;
}

#define TEXT(pointer) ((uintptr_t)(pointer))

void profiler__report_call(struct task *task)
{
	bool pairwise = task->operation >= ALL_TO_ALL;

	task->api_handle = report(
		task->comm, pairwise ? P2P_API | P2P : COLL_API | COLL,
		(struct descriptor){ .type = pairwise ? P2P_API : COLL_API,
				     .words = { TEXT(operation_names[task->operation]), task->count,
						TEXT(type_names[task->type]) } });
}

void profiler__report_launch(const struct task *first)
{
	report(first->comm, KERNEL_LAUNCH,
	       (struct descriptor){ .type = KERNEL_LAUNCH, .words = { TEXT(first->stream) } });
}

static void report_pair(const struct task *task, enum operation operation, int peer)
{
	report(task->comm, P2P,
	       (struct descriptor){ .type = P2P,
				    .parent = TEXT(task->api_handle),
				    .words = { TEXT(operation_names[operation]), 0,
					       TEXT(type_names[task->type]), task->count, peer } });
}

static void report_collective(const struct task *task)
{
	report(task->comm, COLL,
	       (struct descriptor){ .type = COLL,
				    .parent = TEXT(task->api_handle),
				    .words = { task->comm->reported[task->operation]++,
					       TEXT(operation_names[task->operation]), 0, 0,
					       task->count, task->peer,
					       TEXT(type_names[task->type]), 0, TEXT("RING"),
					       TEXT("LL128") } });
}

void profiler__report_plan(const struct task *tasks, size_t count)
{
	void *group = report(tasks->comm, GROUP | COLL | P2P, (struct descriptor){ .type = GROUP });

	for (const struct task *task = tasks; task < tasks + count; task++) {
		if (task->operation < ALL_TO_ALL)
			report_collective(task);
		else if (task->operation != ALL_TO_ALL)
			report_pair(task, task->operation, task->peer);
		for (int peer = 0; task->operation == ALL_TO_ALL && peer < task->comm->size;
		     peer++) {
			report_pair(task, SEND, peer);
			report_pair(task, RECEIVE, peer);
		}
	}
	if (group)
		plugin->stop_event(group);
}
