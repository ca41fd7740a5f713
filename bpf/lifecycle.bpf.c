/*
 * lifecycle.bpf.c - reports forks, execs, new executable memory and exits. Each record stands
 * alone, so the agent can follow a process that is gone by the time it reads about it.
 */
#include "bpf/registers_x86_64.h"
#include "bpf/snapshot.h"
#include "bpf/python.h"

#define PROT_EXEC 0x4
#define MAX_ERRNO 4095
#define MAX_PATH_STEPS 64
#define SMALL_ENVIRONMENT_BYTES (12 * 1024)

static __always_inline void *reserve(__u64 bytes, enum record_kind kind, struct task_struct *task)
{
	struct record_header *header = bpf_ringbuf_reserve(&records, bytes, 0);

	if (header)
		record__init(header, kind, task);
	else
		counter__add(COUNTER_LIFECYCLE_DROPPED);
	return header;
}

/* bpf_d_path() is not allowed in tracepoints, so this climbs the dentries and mounts itself. */
static __always_inline void read_path(struct mapping_record *record, struct file *file)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct dentry *root = BPF_CORE_READ(task, fs, root.dentry);
	struct vfsmount *root_mount = BPF_CORE_READ(task, fs, root.mnt);
	struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
	struct vfsmount *vfsmount = BPF_CORE_READ(file, f_path.mnt);
	/* Kept in the record, the length is the same unknown to the verifier in every step. */
	volatile __u16 *used = &record->path_bytes;

	for (int step = 0; step < MAX_PATH_STEPS; step++) {
		struct mount *mount = (void *)vfsmount - bpf_core_field_offset(struct mount, mnt);
		struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
		__u64 offset = *used;
		long bytes;

		if (dentry == root && vfsmount == root_mount)
			return;
		if (dentry == BPF_CORE_READ(vfsmount, mnt_root)) {
			struct mount *outer = BPF_CORE_READ(mount, mnt_parent);

			if (outer == mount)
				return;
			dentry = BPF_CORE_READ(mount, mnt_mountpoint);
			vfsmount = (void *)outer + bpf_core_field_offset(struct mount, mnt);
			continue;
		}
		barrier_var(offset);
		if (offset > MAPPING_PATH_BYTES)
			break;
		bytes = bpf_probe_read_kernel_str(record->reversed_path + offset,
						  MAPPING_NAME_BYTES,
						  BPF_CORE_READ(dentry, d_name.name));
		if (bytes <= 0)
			break;
		*used = offset + bytes;
		if (parent == dentry) /* a memfd has a name but no folder */
			return;
		dentry = parent;
	}
	record->header.flags |= RECORD_INCOMPLETE;
}

/*
 * On overlayfs an area points to the file in the layer beneath, which the process cannot name, so
 * the caller passes the file that the process opened if it knows it. Global, and so with numbers
 * for pointers, to be verified only once.
 */
__noinline int lifecycle_report_area(__u64 area_address, __u64 opened_file)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct vm_area_struct *area = (void *)area_address;
	struct file *file = BPF_CORE_READ(area, vm_file);
	struct mapping_record *record;

	if (!(BPF_CORE_READ(area, vm_flags) & VM_EXEC))
		return 0;
	record = reserve(sizeof(*record), RECORD_MAPPING, task);
	if (!record)
		return 0;
	record->start = BPF_CORE_READ(area, vm_start);
	record->end = BPF_CORE_READ(area, vm_end);
	record->offset = record->inode = record->device = record->path_bytes = 0;
	if (!file) {
		record->source = record->start == (__u64)BPF_CORE_READ(task, mm, context.vdso)
					 ? MAPPING_SOURCE_VDSO
					 : MAPPING_SOURCE_ANONYMOUS;
		bpf_ringbuf_submit(record, ring__wakeup_flags(&records));
		return 0;
	}
	if (opened_file)
		file = (void *)opened_file;
	record->source = MAPPING_SOURCE_FILE;
	record->offset = BPF_CORE_READ(area, vm_pgoff) * PAGE_BYTES;
	record->inode = BPF_CORE_READ(file, f_inode, i_ino);
	record->device = BPF_CORE_READ(file, f_inode, i_sb, s_dev);
	read_path(record, file);
	python__mapped(record->header.pid, record->device, record->inode, record->offset,
		       record->start);
	/* The agent opens the file while it exists, and looks in it for Python and CUDA. */
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
	return 0;
}

static long on_area(struct task_struct *task, struct vm_area_struct *area, __u64 *opened_file)
{
	__u64 address;

	/* A copy, because the verifier would not pass the pointer itself as a number. */
	bpf_probe_read_kernel(&address, sizeof(address), &area);
	lifecycle_report_area(address, *opened_file);
	return 0;
}

static __always_inline void report_address(struct task_struct *task, __u64 address,
					   __u64 opened_file)
{
	struct mapping_record *record;

	/* The helper came with Linux 5.17, and fails while another thread changes the mappings. */
	if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_find_vma) &&
	    bpf_find_vma(task, address, on_area, &opened_file, 0) != -EBUSY)
		return;
	record = reserve(sizeof(*record), RECORD_MAPPING, task);
	if (!record)
		return;
	record->header.flags = RECORD_INCOMPLETE;
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

static __always_inline __u64 file_of_fd(struct task_struct *task, __u32 fd)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	__u64 file = 0;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}

static __always_inline void report_exec(struct task_struct *task, const __u64 room)
{
	struct mm_struct *mm = task->mm;
	__u64 bytes = mm->arg_end - mm->arg_start;
	struct exec_record *record = reserve(sizeof(*record) + room, RECORD_EXEC, task);

	/* Right after reserve(), so that the two tests merge: 6.1 takes a second for a leak. */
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
	struct record_header *record = reserve(sizeof(*record), kind, task);

	if (record)
		bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

static __always_inline void report_exit(struct task_struct *task)
{
	struct exit_record *record = reserve(sizeof(*record), RECORD_EXIT, task);

	if (!record)
		return;
	/* Newer kernels pass this tracepoint before they set the thread's own code. */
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
	record = reserve(sizeof(*record), RECORD_FORK, child);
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
	report_address(task, (__u64)BPF_CORE_READ(task, mm, context.vdso), 0);
	/* The dynamic loader, if there is one. */
	report_address(task, user_registers(task)->ip, 0);
	report_address(task, mm->start_code, (__u64)BPF_CORE_READ(task, mm, exe_file));
	return 0;
}

/* Runs after every system call on the node, so the common case returns after one load. */
SEC("tp_btf/sys_exit")
int BPF_PROG(on_syscall_exit, struct pt_regs *regs, long result)
{
	long number = syscall_number(regs);
	struct task_struct *task;
	__u64 address, file = 0;

	if (number != SYSCALL_MMAP && number != SYSCALL_MPROTECT && number != SYSCALL_PKEY_MPROTECT)
		return 0;
	if (!(syscall_protection(regs) & PROT_EXEC) || (__u64)result >= (__u64)-MAX_ERRNO)
		return 0;
	task = bpf_get_current_task_btf();
	if (!task_in_scope(task))
		return 0;
	address = syscall_address(regs);
	if (number == SYSCALL_MMAP) {
		address = result;
		file = file_of_fd(task, syscall_mmap_fd(regs));
	}
	report_address(task, address, file);
	return 0;
}

SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *name)
{
	struct record_header *record;

	if (task->pid != task->tgid || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) ||
	    !task_in_scope(task))
		return 0;
	record = reserve(sizeof(*record), RECORD_RENAME, task);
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
	if (task->signal->live.counter)
		return 0;
	if (task_in_scope(task)) {
		python__forget(task_pid(task));
		report_exit(task);
	}
	scope__forget(task);
	return 0;
}
