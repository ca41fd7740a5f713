/* scope.bpf.c - decides which tasks are in scope, and lists them. */
#include "bpf/scope.h"
#include "bpf/snapshot.h"

#define MAX_CGROUP_DEPTH 32
#define MAX_ANCESTORS 128
#define MAX_EXCLUSIONS 4096

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile bool scope_all = false;
const volatile bool scope_has_cgroups = false;
const volatile bool scope_has_pids = false;

/* The agent's PID namespace. Nothing is in scope until the first listing has set it. */
__u64 agent_namespace = 0;
__u32 agent_namespace_level = 0;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, __u8);
} scope_cgroups SEC(".maps");

/* The pids given by --pid. The agent empties it after the first listing, since pids are reused. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u8);
} scope_roots SEC(".maps");

/* The roots and their descendants, by global tgid. An orphan stays a member. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u8);
} scope_members SEC(".maps");

/* Processes of pods that have opted out, by the agent's pids. */
bool scope_has_exclusions = false;
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_EXCLUSIONS);
	__type(key, __u32);
	__type(value, __u8);
} scope_exclusions SEC(".maps");

static __always_inline __u32 id_for_agent(struct pid *pid)
{
	__u32 level = agent_namespace_level;
	struct upid *upid;

	if (!pid || BPF_CORE_READ(pid, level) < level)
		return 0;
	upid = pid__at_level(pid, level);
	return (__u64)BPF_CORE_READ(upid, ns) == agent_namespace ? BPF_CORE_READ(upid, nr) : 0;
}

__hidden __u32 task_tid(struct task_struct *task)
{
	if (!agent_namespace_level)
		return task->pid;
	return id_for_agent(BPF_CORE_READ(task, thread_pid));
}

__hidden __u32 task_pid(struct task_struct *task)
{
	if (!agent_namespace_level)
		return task->tgid;
	return id_for_agent(BPF_CORE_READ(task, group_leader, thread_pid));
}

static __always_inline bool in_cgroup(struct task_struct *task)
{
	struct cgroup *cgroup = task->cgroups->dfl_cgrp;

	for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup; depth++) {
		struct cgroup_subsys_state *parent = cgroup->self.parent;
		__u64 id = cgroup->kn->id;

		if (bpf_map_lookup_elem(&scope_cgroups, &id))
			return true;
		if (!parent)
			break;
		cgroup = parent->cgroup;
	}
	return false;
}

static __always_inline bool is_member(struct task_struct *task)
{
	__u32 tgid = task->tgid;

	return bpf_map_lookup_elem(&scope_members, &tgid);
}

static __always_inline void add_member(struct task_struct *task)
{
	__u32 tgid = task->tgid;
	__u8 yes = 1;

	if (bpf_map_update_elem(&scope_members, &tgid, &yes, BPF_ANY))
		counter__add(COUNTER_SCOPE_FULL);
}

static __always_inline bool is_admitted(__u32 pid)
{
	return pid && !(scope_has_exclusions && bpf_map_lookup_elem(&scope_exclusions, &pid));
}

__hidden bool task_in_scope(struct task_struct *task)
{
	if (!agent_namespace || (task->flags & PF_KTHREAD))
		return false;
	if (scope_all || (scope_has_pids && is_member(task)) ||
	    (scope_has_cgroups && in_cgroup(task)))
		return is_admitted(task_pid(task));
	return false;
}

__hidden void scope__inherit(struct task_struct *parent, struct task_struct *child)
{
	if (scope_has_pids && is_member(parent))
		add_member(child);
	if (scope_has_exclusions) {
		__u32 parent_pid = task_pid(parent), pid = task_pid(child);
		__u8 yes = 1;

		/* The agent may have excluded an earlier process by this pid just after its exit.
		 */
		if (bpf_map_lookup_elem(&scope_exclusions, &parent_pid))
			bpf_map_update_elem(&scope_exclusions, &pid, &yes, BPF_ANY);
		else
			bpf_map_delete_elem(&scope_exclusions, &pid);
	}
}

__hidden void scope__forget(struct task_struct *task)
{
	__u32 tgid = task->tgid;

	if (scope_has_pids)
		bpf_map_delete_elem(&scope_members, &tgid);
	if (scope_has_exclusions) {
		__u32 pid = task_pid(task);

		bpf_map_delete_elem(&scope_exclusions, &pid);
	}
}

static __always_inline bool descends_from_root(struct task_struct *task)
{
	for (int depth = 0; depth < MAX_ANCESTORS && task->tgid; depth++) {
		__u32 pid = task_pid(task);

		if (is_member(task) || bpf_map_lookup_elem(&scope_roots, &pid))
			return true;
		task = task->real_parent;
	}
	return false;
}

static __always_inline void learn_agent_namespace(void)
{
	struct task_struct *agent = bpf_get_current_task_btf();
	struct pid *pid = BPF_CORE_READ(agent, thread_pid);
	__u32 level = BPF_CORE_READ(pid, level);
	struct upid *upid = pid__at_level(pid, level);

	agent_namespace_level = level;
	barrier();
	agent_namespace = (__u64)BPF_CORE_READ(upid, ns);
}

/* Runs in the agent's own read(), so the agent never has to look through /proc for its scope. */
SEC("iter/task")
int list_tasks(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct task_entry entry;

	if (!agent_namespace)
		learn_agent_namespace();
	if (!task || !task->mm || !task->signal->live.counter)
		return 0;
	if (scope_has_pids && !is_member(task) && descends_from_root(task)) {
		add_member(task);
		/* If it ended meanwhile, nothing else would take its pid out again. */
		if (!BPF_CORE_READ(task, signal, live.counter))
			scope__forget(task);
	}
	if (!task_in_scope(task))
		return 0;
	entry.pid = task_pid(task);
	entry.tid = task_tid(task);
	bpf_seq_write(ctx->meta->seq, &entry, sizeof(entry));
	return 0;
}
