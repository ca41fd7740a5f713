/*
 * vitals.bpf.c - lists each process's state and CPU quotas. The scheduler's own counters are the
 * same under cgroup v1 and v2, and reading them here needs no mount and no cgroup namespace.
 */
#include "bpf/scope.h"
#include "bpf/vitals_records.h"

#define MAX_CGROUP_DEPTH 16
#define NO_QUOTA (~0ULL)

/* Too large for the stack. Only the agent's main thread runs the iterator. */
static struct listed_process listed;

static __always_inline void read_quota(struct task_group *group, struct cpu_quota *out)
{
	struct kernfs_node *node = BPF_CORE_READ(group, css.cgroup, kn);

	out->cgroup_id = BPF_CORE_READ(node, id);
	out->quota_ns = BPF_CORE_READ(group, cfs_bandwidth.quota);
	out->period_ns = BPF_CORE_READ(group, cfs_bandwidth.period);
	out->throttled_ns = BPF_CORE_READ(group, cfs_bandwidth.throttled_time);
	out->periods = BPF_CORE_READ(group, cfs_bandwidth.nr_periods);
	out->throttled_periods = BPF_CORE_READ(group, cfs_bandwidth.nr_throttled);
	bpf_probe_read_kernel_str(out->name, sizeof(out->name), BPF_CORE_READ(node, name));
}

/* Each pass of the outer loop finds one quota, so that the verifier sees constant indexes. */
static __always_inline void read_quotas(struct task_struct *task)
{
	struct task_group *group = BPF_CORE_READ(task, sched_task_group);

	for (int i = 0; i < VITALS_MAX_QUOTAS; i++) {
		for (int depth = 0; depth < MAX_CGROUP_DEPTH; depth++) {
			if (!group || BPF_CORE_READ(group, cfs_bandwidth.quota) != NO_QUOTA)
				break;
			group = BPF_CORE_READ(group, parent);
		}
		listed.quotas[i].cgroup_id = 0;
		if (!group || BPF_CORE_READ(group, cfs_bandwidth.quota) == NO_QUOTA)
			return;
		read_quota(group, &listed.quotas[i]);
		group = BPF_CORE_READ(group, parent);
	}
}

SEC("iter/task")
int list_processes(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct task_group *group = NULL;

	if (!task || task->pid != task->tgid || !task_in_scope(task))
		return 0;
	listed.pid = task_pid(task);
	listed.stopped = !!(task->__state & TASK_STOPPED_OR_TRACED);
	if (bpf_core_field_exists(group->cfs_bandwidth.quota))
		read_quotas(task);
	bpf_seq_write(ctx->meta->seq, &listed, sizeof(listed));
	return 0;
}
