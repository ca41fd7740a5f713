/* scope.h - which tasks the agent may look at, and what it calls them. Defined in scope.bpf.c. */
#ifndef LOCKSTEP_BPF_SCOPE_H
#define LOCKSTEP_BPF_SCOPE_H

#include "bpf/kernel_types.h"

/*
 * Each `task` must be a pointer that the verifier knows the type of: a tp_btf or iterator argument,
 * or bpf_get_current_task_btf().
 */

/* Every program asks this before it reads or reports anything of a task. */
__hidden bool task_in_scope(struct task_struct *task);

/* Ids in the agent's PID namespace. They are not 0 for a task in scope. */
__hidden __u32 task_pid(struct task_struct *task);
__hidden __u32 task_tid(struct task_struct *task);

/* A task's id in the PID namespace that is `level` deep. */
static __always_inline struct upid *pid__at_level(struct pid *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
	       (__u64)level * bpf_core_type_size(struct upid);
}

/* Keep --pid's set of descendants, and the set of exclusions, up to date. */
__hidden void scope__inherit(struct task_struct *parent, struct task_struct *child);
__hidden void scope__forget(struct task_struct *task);

#endif
