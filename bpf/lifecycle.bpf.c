/*
 * lifecycle.bpf.c - reports forks, execs and exits. Each record stands
 * alone, so the agent can follow a process that is gone by the time it reads about it.
 */
#include "bpf/mappings.h"
#include "bpf/python.h"

#define SMALL_ENVIRONMENT_BYTES (12 * 1024)

static __always_inline void report_exec(struct task_struct *task, const __u64 room)
{
	struct mm_struct *mm = task->mm;
	__u64 bytes = mm->arg_end - mm->arg_start;
	struct exec_record *record = lifecycle__reserve(sizeof(*record) + room, RECORD_EXEC, task);

	/* Right after lifecycle__reserve(), so that the two tests merge: 6.1 takes a second for a
	 * leak. */
	if (!record)
		return;
	if (bytes > EXEC_MAX_ARGUMENT_BYTES)
		bytes = EXEC_MAX_ARGUMENT_BYTES;
	record->argument_bytes = bytes;
	if (bpf_probe_read_user(record->arguments, bytes, (void *)mm->arg_start))
		record->header.flags = RECORD_INCOMPLETE;
	bytes = mm->env_end - mm->env_start;
	barrier_var(bytes);
	if (bytes > room) {
		bytes = room;
		record->header.flags = RECORD_INCOMPLETE;
	}
	record->environment_bytes = bytes;
	if (bpf_probe_read_user(record->environment, bytes, (void *)mm->env_start))
		record->header.flags = RECORD_INCOMPLETE;
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
}

static __always_inline void report_header(enum record_kind kind, struct task_struct *task)
{
	struct record_header *record = lifecycle__reserve(sizeof(*record), kind, task);

	if (record)
		bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

static __always_inline void report_exit(struct task_struct *task)
{
	struct exit_record *record = lifecycle__reserve(sizeof(*record), RECORD_EXIT, task);

	if (!record)
		return;
	/* As wait() does, prefer the code of a group exit to that of the last thread. */
	record->status = task->signal->group_exit_code ?: task->exit_code;
	record->unused = 0;
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
	struct fork_record *record;
	struct upid *own_id;
	struct pid *pid;

	if (child->pid != child->tgid)
		return 0;
	scope__inherit(parent, child);
	if (!task_in_scope(child))
		return 0;
	python__inherit(task_pid(parent), task_pid(child));
	record = lifecycle__reserve(sizeof(*record), RECORD_FORK, child);
	if (!record)
		return 0;
	pid = BPF_CORE_READ(child, thread_pid);
	own_id = pid__at_level(pid, BPF_CORE_READ(pid, level));
	record->namespace_pid = BPF_CORE_READ(own_id, nr);
	record->parent_pid = task_pid(parent);
	record->start_boottime_ns = child->start_boottime;
	bpf_ringbuf_submit(record, ring__wakeup_flags(&records));
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
	struct mm_struct *mm = task->mm;

	if (!task_in_scope(task))
		return 0;
	python__forget(task_pid(task));
	if (mm->env_end - mm->env_start <= SMALL_ENVIRONMENT_BYTES)
		report_exec(task, SMALL_ENVIRONMENT_BYTES);
	else
		report_exec(task, EXEC_MAX_ENVIRONMENT_BYTES);
	mappings__report_program(task);
	return 0;
}

SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *name)
{
	struct record_header *record;

	if (task->pid != task->tgid || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) ||
	    !task_in_scope(task))
		return 0;
	record = lifecycle__reserve(sizeof(*record), RECORD_RENAME, task);
	if (!record)
		return 0;
	bpf_probe_read_kernel_str(record->comm, sizeof(record->comm), name);
	bpf_ringbuf_submit(record, ring__wakeup_flags(&records));
	return 0;
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_move, struct cgroup *cgroup, const char *path, struct task_struct *task)
{
	if (task_in_scope(task))
		report_header(RECORD_ARRIVAL, task);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_process_exit, struct task_struct *task)
{
	mappings__forget(task);
	if (task->signal->live.counter)
		return 0;
	if (task_in_scope(task)) {
		python__forget(task_pid(task));
		report_exit(task);
	}
	scope__forget(task);
	return 0;
}
