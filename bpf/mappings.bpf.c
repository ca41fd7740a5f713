/*
 * mappings.bpf.c - reports new executable memory. No one tracepoint does that, so there is a set of
 * programs for each of agent/kernel/hooks.h's ways.
 */
#include "bpf/mappings.h"
#include "bpf/cost.h"
#include "bpf/python.h"
#include "bpf/registers_x86_64.h"

#define PROT_EXEC 0x4
#define MAP_ANONYMOUS 0x20
#define MAX_ERRNO 4095
#define MAX_PATH_STEPS 64
#define CALLS_PER_CHARGE 256
/* The kernel's slow path out of a system call, and two programs. No program can time that. */
#define TRACED_CALL_NS 290

/* A call that asked for executable memory, whose result has not been looked at yet. */
struct owed_mapping {
	__u64 address; /* lies in the mapping, if the call succeeded */
	__u64 inode;   /* of the file, or 0 */
	__u32 fd;
	__u32 padding;
};

/* By the task's address. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 2048);
	__type(key, __u64);
	__type(value, struct owed_mapping);
} owed_mappings SEC(".maps");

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
__noinline int mappings_report_area(__u64 area_address, __u64 opened_file)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct vm_area_struct *area = (void *)area_address;
	struct file *file = BPF_CORE_READ(area, vm_file), *opened = (void *)opened_file;
	struct mapping_record *record;

	if (!(BPF_CORE_READ(area, vm_flags) & VM_EXEC))
		return 0;
	record = lifecycle__reserve(sizeof(*record), RECORD_MAPPING, task);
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
	/* After a call that failed, the area is that of another file. */
	if (opened &&
	    BPF_CORE_READ(opened, f_inode, i_size) == BPF_CORE_READ(file, f_inode, i_size))
		file = opened;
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
	mappings_report_area(address, *opened_file);
	return 0;
}

/* The agent then reads /proc. */
static __always_inline void report_unknown(struct task_struct *task)
{
	struct mapping_record *record = lifecycle__reserve(sizeof(*record), RECORD_MAPPING, task);

	if (!record)
		return;
	record->header.flags = RECORD_INCOMPLETE;
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

static __always_inline void report_address(struct task_struct *task, __u64 address,
					   __u64 opened_file)
{
	/* The helper came with Linux 5.17, and fails while another thread changes the mappings. */
	if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_find_vma) &&
	    bpf_find_vma(task, address, on_area, &opened_file, 0) != -EBUSY)
		return;
	report_unknown(task);
}

static __always_inline __u64 file_of_fd(struct task_struct *task, __u32 fd)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	__u64 file = 0;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}

static __always_inline __u64 inode_of(__u64 file)
{
	return (__u64)BPF_CORE_READ((struct file *)file, f_inode);
}

static __always_inline bool asks_for_code(const struct pt_regs *regs)
{
	long number = syscall_number(regs);

	return (number == SYSCALL_MMAP || number == SYSCALL_MPROTECT ||
		number == SYSCALL_PKEY_MPROTECT) &&
	       (syscall_protection(regs) & PROT_EXEC);
}

static __always_inline __u64 mapped_file(struct task_struct *task, const struct pt_regs *regs)
{
	if (syscall_number(regs) != SYSCALL_MMAP || (syscall_mmap_flags(regs) & MAP_ANONYMOUS))
		return 0;
	return file_of_fd(task, syscall_mmap_fd(regs));
}

static __always_inline void charge(struct task_struct *task, __u64 ns)
{
	cost__charge(task_pid(task), task_tid(task), COST_MAPPINGS, ns);
}

__hidden void mappings__report_program(struct task_struct *task)
{
	mappings__forget(task);
	report_address(task, (__u64)BPF_CORE_READ(task, mm, context.vdso), 0);
	/* The dynamic loader, if there is one. */
	report_address(task, user_registers(task)->ip, 0);
	report_address(task, task->mm->start_code, (__u64)BPF_CORE_READ(task, mm, exe_file));
}

/* ---- On the lock of the address space ---- */

__hidden void mappings__forget(struct task_struct *task)
{
	bpf_map_delete_elem(&owed_mappings, &task);
}

__hidden void mappings__settle(struct task_struct *task)
{
	__u64 key = (__u64)task, began_ns, file;
	const struct owed_mapping *owed = bpf_map_lookup_elem(&owed_mappings, &key);

	if (!owed)
		return;
	began_ns = bpf_ktime_get_ns();
	file = owed->inode ? file_of_fd(task, owed->fd) : 0;
	report_address(task, owed->address, inode_of(file) == owed->inode ? file : 0);
	bpf_map_delete_elem(&owed_mappings, &key);
	charge(task, cost__since(began_ns));
}

/*
 * The areas cannot be read while the lock is held, so each call's mapping is reported as the thread
 * begins its next change. A loader maps a library's data right after its code. Generated code waits
 * for that too, or for the thread's next sample.
 */
SEC("tp_btf/mmap_lock_start_locking")
int BPF_PROG(on_memory_lock, struct mm_struct *mm, bool write)
{
	struct owed_mapping owed = {};
	struct task_struct *task;
	struct pt_regs *regs;
	__u64 key;

	if (!write)
		return 0;
	task = bpf_get_current_task_btf();
	mappings__settle(task);
	regs = user_registers(task);
	if (!asks_for_code(regs) || !task_in_scope(task))
		return 0;
	key = (__u64)task;
	owed.address = syscall_address(regs);
	owed.inode = inode_of(mapped_file(task, regs));
	owed.fd = syscall_mmap_fd(regs);
	if (bpf_map_update_elem(&owed_mappings, &key, &owed, BPF_ANY))
		counter__add(COUNTER_LIFECYCLE_DROPPED);
	return 0;
}

/* The kernel may ask for room to align a large mapping in, but never for over twice its length. */
SEC("tp_btf/vm_unmapped_area")
int BPF_PROG(on_free_range, unsigned long start, struct vm_unmapped_area_info *wanted)
{
	__u64 key = bpf_get_current_task();
	struct owed_mapping *owed = bpf_map_lookup_elem(&owed_mappings, &key);

	if (owed)
		owed->address = start + wanted->length / 2;
	return 0;
}

/* ---- As the calls return ---- */

static __always_inline int report_call(const struct pt_regs *regs, long result)
{
	struct task_struct *task;
	__u64 began_ns;

	if (!asks_for_code(regs) || (__u64)result >= (__u64)-MAX_ERRNO)
		return 0;
	task = bpf_get_current_task_btf();
	if (!task_in_scope(task))
		return 0;
	began_ns = bpf_ktime_get_ns();
	report_address(task, syscall_number(regs) == SYSCALL_MMAP ? result : syscall_address(regs),
		       mapped_file(task, regs));
	charge(task, cost__since(began_ns));
	return 0;
}

SEC("fexit/" SYSCALL_FUNCTION(mmap))
int BPF_PROG(after_mmap, struct pt_regs *regs, long result)
{
	return report_call(regs, result);
}

SEC("fexit/" SYSCALL_FUNCTION(mprotect))
int BPF_PROG(after_mprotect, struct pt_regs *regs, long result)
{
	return report_call(regs, result);
}

SEC("fexit/" SYSCALL_FUNCTION(pkey_mprotect))
int BPF_PROG(after_pkey_mprotect, struct pt_regs *regs, long result)
{
	return report_call(regs, result);
}

SEC("tp_btf/sys_exit")
int BPF_PROG(after_any_call, struct pt_regs *regs, long result)
{
	if (bpf_get_prandom_u32() % CALLS_PER_CHARGE == 0) {
		struct task_struct *task = bpf_get_current_task_btf();

		if (task_in_scope(task))
			charge(task, CALLS_PER_CHARGE * TRACED_CALL_NS);
	}
	return report_call(regs, result);
}
