/* records.h - what the BPF programs tell the agent. Compiles on both sides. */
#ifndef LOCKSTEP_BPF_RECORDS_H
#define LOCKSTEP_BPF_RECORDS_H

#include <linux/types.h>

#define COMM_BYTES 16
/* No record is longer, with the ring's own header. */
#define RECORD_MAX_BYTES (320UL * 1024)

enum record_kind {
	RECORD_SAMPLE,  /* struct sample_record */
	RECORD_FORK,    /* struct fork_record */
	RECORD_EXEC,    /* struct exec_record */
	RECORD_MAPPING, /* struct mapping_record */
	RECORD_RENAME,  /* struct record_header: the main thread has a new comm */
	RECORD_ARRIVAL, /* struct record_header: the process was moved to a cgroup in scope */
	RECORD_EXIT,    /* struct exit_record */
	RECORD_LAUNCH,
	RECORD_SYNC,
	RECORD_WAIT,        /* struct wait_record */
	RECORD_WAIT_STACK,  /* struct wait_stack_record */
	RECORD_THREAD_DUMP, /* struct sample_record: a running thread that a dump wants */
	RECORD_COLLECTIVE,
	RECORD_CUPTI_CALL = 15,
	RECORD_KIND_COUNT = 16,
};

/* Why a clock runs the sampler. One program serves all, as verifying each takes about 50 ms. */
enum tick_purpose {
	TICK_PROFILE,
	TICK_TIMELINE, /* at a capture's own rate */
	TICK_DUMP,     /* catches the running threads that a dump lacks */
};

enum record_flags {
	RECORD_TIMELINE_ONLY = 1 << 0,  /* a sample at a capture's own rate */
	RECORD_INCOMPLETE = 1 << 1,     /* an exec or mapping that must be read from /proc */
	RECORD_FIRST_OWN_FLAG = 1 << 4, /* from here up, each kind has its own */
};

/* Starts every record. Ids are those of the agent's PID namespace. */
struct record_header {
	__u8 kind;
	__u8 flags;
	__u16 snapshot_offset; /* of a struct stack_snapshot, from the header; 0 if there is none */
	__u32 pid, tid;
	__u32 host_pid; /* in the initial namespace, where drivers name processes */
	__u64 time_ns;  /* CLOCK_MONOTONIC */
	char comm[COMM_BYTES];
};
_Static_assert(sizeof(struct record_header) == 40, "no hidden padding");

/* By DWARF number. x86-64: ax dx cx bx si di bp sp r8..r15 ip. */
#define SNAPSHOT_REGISTERS 17
#define SNAPSHOT_SP 7
#define SNAPSHOT_IP 16

#define SNAPSHOT_MAX_KERNEL_FRAMES 64
#define SNAPSHOT_MAX_STACK_BYTES (128 * 1024)
#define SNAPSHOT_MAX_PYTHON_BYTES (17 * 1024)

enum snapshot_flags {
	SNAPSHOT_NO_USER = 1 << 0,     /* in exec or exit: no registers, stack or Python area */
	SNAPSHOT_STACK_CUT = 1 << 1,   /* the stack goes on beyond the copy */
	SNAPSHOT_STACK_HOLES = 1 << 2, /* pages that were not resident are zeros in the copy */
};

#define SNAPSHOT_MAX_DIVERSIONS 2

/* A return probe has put the kernel's trampoline in place of a return address on the stack. */
struct diverted_return {
	__u64 slot, address; /* 0 for none */
};

/* A thread's state. The stack copy follows it, and then the Python area. */
struct stack_snapshot {
	__u64 registers[SNAPSHOT_REGISTERS]; /* of user mode */
	__u64 thread_pointer;
	__u64 stack_address; /* of the copy's first byte: sp less the red zone */
	__u32 stack_bytes;   /* a multiple of 8 */
	__u32 python_bytes;
	__u32 kernel_frames;
	__u32 flags;
	__u64 trampoline;
	struct diverted_return diversions[SNAPSHOT_MAX_DIVERSIONS]; /* innermost first */
	__u64 kernel_addresses[SNAPSHOT_MAX_KERNEL_FRAMES];         /* leaf first */
};
_Static_assert(sizeof(struct stack_snapshot) == 720, "no hidden padding");

struct sample_record {
	struct record_header header;
	__u64 ticks; /* that it stands for */
};

/* The header describes the child. Threads are not reported. */
struct fork_record {
	struct record_header header;
	__u64 start_boottime_ns;
	__u32 parent_pid;
	__u32 namespace_pid; /* the child's pid as it sees it */
};

/* The last thread has ended. */
struct exit_record {
	struct record_header header;
	__s32 status; /* as wait() gives it */
	__u32 unused;
};

#define EXEC_MAX_ARGUMENT_BYTES 4096
#define EXEC_MAX_ENVIRONMENT_BYTES (60 * 1024)

/* The new program's mappings follow as records of their own. */
struct exec_record {
	struct record_header header;
	__u32 argument_bytes, environment_bytes;
	char arguments[EXEC_MAX_ARGUMENT_BYTES];
	char environment[];
};

#define KERNEL_MINOR_BITS 20 /* of a device number */
#define MAPPING_PATH_BYTES 1024
#define MAPPING_NAME_BYTES 256

enum mapping_source {
	MAPPING_SOURCE_ANONYMOUS,
	MAPPING_SOURCE_FILE,
	MAPPING_SOURCE_VDSO,
};

/* Memory that has become executable. */
struct mapping_record {
	struct record_header header;
	__u64 start, end, offset;
	__u64 inode;
	__u32 device; /* the kernel's form: major << 20 | minor */
	__u16 source;
	__u16 path_bytes; /* 0 if it is too long */
	/* The names from the file up to the process's root, each ending in a NUL. */
	char reversed_path[MAPPING_PATH_BYTES + MAPPING_NAME_BYTES];
};

/* What the task iterator writes for each thread in scope. */
struct task_entry {
	__u32 pid, tid;
};

/* Losses in the kernel. agent/kernel/counters.c gives each its name in common/losses.h. */
enum counter {
	COUNTER_SAMPLES_DROPPED,
	COUNTER_LIFECYCLE_DROPPED,
	COUNTER_SCOPE_FULL,
	COUNTER_COSTS_DROPPED,
	COUNTER_LAUNCHES_DROPPED,
	COUNTER_COLLECTIVES_DROPPED,
	COUNTER_COLLECTIVE_STACKS_SHED,
	COUNTER_SYNCS_DROPPED,
	COUNTER_WAITS_DROPPED,
	COUNTER_COUNT,
};

#endif
