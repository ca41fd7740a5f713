#include "agent/kernel/kernel.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/kernel/counters.h"
#include "agent/kernel/hooks.h"
#include "agent/kernel/rings.h"
#include "agent/kernel/ticker.h"
#include "common/clock.h"
#include "common/log.h"
#include "bpf/launch_records.h"
#include "lockstep.skel.h"

#define MAX_DESCENDANTS 16384
#define RING_BYTES (8 << 20)
#define LARGE_NODE_CPUS 64
#define HIGH_SAMPLE_RATE 4096 /* a second: the usual ring would fill within a tenth of one */

struct handler {
	record_handler handle;
	void *context;
};

struct kernel {
	const struct scope *scope;
	struct lockstep_bpf *skeleton;
	struct hooks hooks;
	struct handler handlers[RECORD_KIND_COUNT];
	VECTOR(struct bpf_map *) other_rings;
	VECTOR(struct bpf_link *) links;
	VECTOR(struct scope_cgroup) cgroups; /* with their present ids */
	struct kernel_rings *rings;
	struct ticker *sampler, *timeline_sampler;
	uint64_t timeline_period_ns;
	uint64_t reported[COUNTER_COUNT];
};

/* Our callers explain each failure, so libbpf's own account is for debugging. */
static __attribute__((format(printf, 2, 0))) int log_libbpf(enum libbpf_print_level level,
							    const char *format, va_list args)
{
	char *text, *rest;

	if (level == LIBBPF_DEBUG || vasprintf(&text, format, args) < 0)
		return 0;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		log_debug("%s", line);
	free(text);
	return 0;
}

static int fail(const char *action, int err)
{
	log_error("cannot %s: %s; run `lockstep doctor`, or add --log-level debug", action,
		  strerror(-err));
	return err;
}

static void configure(struct lockstep_bpf *skeleton, const struct scope *scope)
{
	skeleton->rodata->scope_all = scope->all;
	skeleton->rodata->scope_has_cgroups = scope->cgroups.count > 0;
	skeleton->rodata->scope_has_pids = scope->pids.count > 0;
	bpf_map__set_max_entries(skeleton->maps.scope_cgroups, scope->cgroups.count + 1);
	bpf_map__set_max_entries(skeleton->maps.scope_roots, scope->pids.count + 1);
	if (scope->pids.count)
		bpf_map__set_max_entries(skeleton->maps.scope_members, MAX_DESCENDANTS);
	bpf_map__set_max_entries(skeleton->maps.records, RING_BYTES);
	bpf_program__set_autoload(skeleton->progs.on_move, scope->cgroups.count > 0);
}

static void choose_hooks(struct kernel *kernel)
{
	enum hook_way way = hooks__probe();

	kernel->hooks = hooks__choose(kernel->skeleton, way);
	log_debug("mappings and waits use %s", hook_way__describe(way));
	if (way == HOOKS_SYSTEM_CALLS)
		log_warn("this kernel allows no BPF trampolines, so every system call on the node "
			 "takes about 0.3 us longer; use one built with CONFIG_DYNAMIC_FTRACE, or "
			 "Linux 6.15");
}

int kernel__open(const struct scope *scope, struct kernel **out)
{
	struct kernel *kernel = calloc(1, sizeof(*kernel));

	if (!kernel)
		return fail("open the BPF programs", -ENOMEM);
	libbpf_set_print(log_libbpf);
	kernel->scope = scope;
	kernel->skeleton = lockstep_bpf__open();
	if (!kernel->skeleton) {
		int err = -errno;

		free(kernel);
		return fail("open the BPF programs", err);
	}
	configure(kernel->skeleton, scope);
	choose_hooks(kernel);
	*out = kernel;
	return 0;
}

void kernel__free(struct kernel *kernel)
{
	if (!kernel)
		return;
	kernel__stop(kernel);
	kernel_rings__free(kernel->rings);
	lockstep_bpf__destroy(kernel->skeleton);
	vector__free(&kernel->other_rings);
	vector__free(&kernel->cgroups);
	free(kernel);
}

struct lockstep_bpf *kernel__skeleton(const struct kernel *kernel)
{
	return kernel->skeleton;
}

void kernel__size_ring(struct kernel *kernel, uint64_t samples_per_s, bool captures)
{
	struct bpf_map *ring = kernel->skeleton->maps.records;

	if (samples_per_s >= HIGH_SAMPLE_RATE)
		bpf_map__set_max_entries(ring, 4 * RING_BYTES);
	else if (captures || libbpf_num_possible_cpus() >= LARGE_NODE_CPUS)
		bpf_map__set_max_entries(ring, 2 * RING_BYTES);
}

struct bpf_program *kernel__resume_program(const struct kernel *kernel)
{
	return kernel->hooks.resume;
}

void kernel__handle(struct kernel *kernel, enum record_kind kind, record_handler handler,
		    void *context)
{
	kernel->handlers[kind] = (struct handler){ handler, context };
}

int kernel__add_ring(struct kernel *kernel, struct bpf_map *ring)
{
	return vector__push(&kernel->other_rings, ring) ? fail("add a BPF ring", -ENOMEM) : 0;
}

static void dispatch(void *context, const struct record_header *record, size_t bytes)
{
	struct kernel *kernel = context;
	const struct handler *handler = &kernel->handlers[record->kind % RECORD_KIND_COUNT];

	if (handler->handle)
		handler->handle(handler->context, record, bytes);
}

static int open_rings(struct kernel *kernel)
{
	int err = kernel_rings__new(bpf_map__fd(kernel->skeleton->maps.records), dispatch, kernel,
				    &kernel->rings);

	vector__each(ring, &kernel->other_rings) {
		if (!err)
			err = kernel_rings__add(kernel->rings, bpf_map__fd(*ring));
	}
	return err ? fail("map the BPF rings", err) : 0;
}

/* By its SEC() name, until kernel__stop(). */
static int attach(struct kernel *kernel, struct bpf_program *program)
{
	struct bpf_link *link = bpf_program__attach(program);
	int err = link ? vector__push(&kernel->links, link) : -errno;

	if (err) {
		bpf_link__destroy(link);
		log_error("cannot attach to %s: %s; run `lockstep doctor`",
			  bpf_program__section_name(program), strerror(-err));
	}
	return err;
}

/* Exits come first, so that no process can be added and never removed. */
static int attach_lifecycle(struct kernel *kernel)
{
	struct lockstep_bpf *skeleton = kernel->skeleton;
	struct bpf_program *programs[] = {
		skeleton->progs.on_process_exit, skeleton->progs.on_fork,
		skeleton->progs.on_exec,         kernel->hooks.mappings[0],
		kernel->hooks.mappings[1],       kernel->hooks.mappings[2],
		skeleton->progs.on_rename,       skeleton->progs.on_move,
	};

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		int err = programs[i] && bpf_program__autoload(programs[i])
				  ? attach(kernel, programs[i])
				  : 0;

		if (err)
			return err;
	}
	skeleton->links.list_tasks = bpf_program__attach(skeleton->progs.list_tasks);
	return skeleton->links.list_tasks ? 0 : fail("attach the task iterator", -errno);
}

/* The first listing adds the roots' present descendants; the fork program adds all later ones. */
static int apply_scope(struct kernel *kernel)
{
	int cgroups_fd = bpf_map__fd(kernel->skeleton->maps.scope_cgroups);
	int roots_fd = bpf_map__fd(kernel->skeleton->maps.scope_roots);
	const uint8_t yes = 1;
	int err = 0;

	vector__each(cgroup, &kernel->scope->cgroups) {
		err = err ?: vector__push(&kernel->cgroups, *cgroup);
		err = err ?: bpf_map_update_elem(cgroups_fd, &cgroup->id, &yes, BPF_ANY);
	}
	vector__each(pid, &kernel->scope->pids)
		err = err ?: bpf_map_update_elem(roots_fd, pid, &yes, BPF_ANY);
	if (err)
		return fail("set the scope", err);
	err = kernel__list_tasks(kernel, NULL, NULL);
	vector__each(pid, &kernel->scope->pids)
		bpf_map_delete_elem(roots_fd, pid);
	return err;
}

bool kernel__follow_cgroups(struct kernel *kernel)
{
	int fd = bpf_map__fd(kernel->skeleton->maps.scope_cgroups);
	const uint8_t yes = 1;
	bool returned = false;

	vector__each(cgroup, &kernel->cgroups) {
		uint64_t id = scope__cgroup_id(cgroup->path);

		if (id == cgroup->id)
			continue;
		bpf_map_delete_elem(fd, &cgroup->id);
		cgroup->id = id && !bpf_map_update_elem(fd, &id, &yes, BPF_ANY) ? id : 0;
		log_info("the cgroup %s is %s", cgroup->path, cgroup->id ? "back" : "gone");
		returned |= cgroup->id != 0;
	}
	return returned;
}

int kernel__load(struct kernel *kernel)
{
	int err = lockstep_bpf__load(kernel->skeleton);

	if (err)
		return fail("load the BPF programs", err);
	return open_rings(kernel) ?: attach_lifecycle(kernel) ?: apply_scope(kernel);
}

int kernel__start_sampling(struct kernel *kernel, unsigned int hz)
{
	return ticker__new(bpf_program__fd(kernel->skeleton->progs.sample), TICK_PROFILE, hz,
			   &kernel->sampler);
}

int kernel__set_timeline_rate(struct kernel *kernel, unsigned int hz)
{
	ticker__free(kernel->timeline_sampler);
	kernel->timeline_sampler = NULL;
	if (!hz)
		return 0;
	kernel->timeline_period_ns = NS_PER_S / hz;
	return ticker__new(bpf_program__fd(kernel->skeleton->progs.sample), TICK_TIMELINE, hz,
			   &kernel->timeline_sampler);
}

void kernel__include_in_timeline(struct kernel *kernel, uint32_t pid, bool included)
{
	int fd = bpf_map__fd(kernel->skeleton->maps.timeline_processes);

	if (!included)
		bpf_map_delete_elem(fd, &pid);
	else if (bpf_map_update_elem(fd, &pid, &(uint8_t){ 1 }, BPF_ANY))
		log_warn_limited("process %u cannot be sampled at its capture's rate: %s", pid,
				 strerror(errno));
}

void kernel__exclude(struct kernel *kernel, uint32_t pid)
{
	kernel->skeleton->bss->scope_has_exclusions = true;
	if (bpf_map_update_elem(bpf_map__fd(kernel->skeleton->maps.scope_exclusions), &pid,
				&(uint8_t){ 1 }, BPF_ANY))
		log_warn_limited("process %u has opted out, and is sampled but not recorded: %s",
				 pid, strerror(errno));
}

void kernel__forget_exclusions(struct kernel *kernel)
{
	int fd = bpf_map__fd(kernel->skeleton->maps.scope_exclusions);
	uint32_t pid;

	kernel->skeleton->bss->scope_has_exclusions = false;
	while (!bpf_map_get_next_key(fd, NULL, &pid))
		bpf_map_delete_elem(fd, &pid);
}

uint64_t kernel__timeline_period_ns(const struct kernel *kernel)
{
	return kernel->timeline_period_ns;
}

void kernel__stop(struct kernel *kernel)
{
	kernel__set_timeline_rate(kernel, 0);
	ticker__free(kernel->sampler);
	kernel->sampler = NULL;
	vector__each(link, &kernel->links)
		bpf_link__destroy(*link);
	vector__free(&kernel->links);
}

int kernel__fd(const struct kernel *kernel)
{
	return kernel_rings__fd(kernel->rings);
}

void kernel__acknowledge(struct kernel *kernel)
{
	kernel_rings__acknowledge(kernel->rings);
}

void kernel__drain(struct kernel *kernel)
{
	kernel_rings__drain(kernel->rings);
}

int kernel__list_tasks(struct kernel *kernel, task_visitor visit, void *context)
{
	int fd = bpf_iter_create(bpf_link__fd(kernel->skeleton->links.list_tasks));
	struct task_entry tasks[512];
	ssize_t bytes;
	int err = 0;

	if (fd < 0)
		return fail("list the tasks in scope", fd);
	while (!err && (bytes = read(fd, tasks, sizeof(tasks)))) {
		if (bytes < 0 && errno != EAGAIN && errno != EINTR)
			err = fail("list the tasks in scope", -errno);
		for (ssize_t i = 0; visit && i < bytes / (ssize_t)sizeof(*tasks); i++)
			visit(context, &tasks[i]);
	}
	close(fd);
	return err;
}

void kernel__collect_losses(struct kernel *kernel, loss_visitor visit, void *context)
{
	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
		uint64_t total = __atomic_load_n(&kernel->skeleton->bss->counters[counter],
						 __ATOMIC_RELAXED);

		if (total != kernel->reported[counter])
			visit(context, counter__loss(counter), total - kernel->reported[counter]);
		kernel->reported[counter] = total;
	}
}
