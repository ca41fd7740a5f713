/* waits_records.h - what BPF tells the agent of threads off the CPU. Compiles on both sides. */
#ifndef LOCKSTEP_BPF_WAITS_RECORDS_H
#define LOCKSTEP_BPF_WAITS_RECORDS_H

#include "bpf/records.h"

#define WAIT_WEIGHT_ONE 1024
/* The shortest between a thread's stacks, outside captures. */
#define WAIT_USUAL_INTERVAL_NS (10ULL * 1000 * 1000)

enum wait_flags {
	WAIT_STACK_FOLLOWS = RECORD_FIRST_OWN_FLAG, /* one may also have come at its start */
};

/* Each has its own budget of stacks. */
enum wait_pace {
	WAIT_PACE_USUAL,
	WAIT_PACE_CAPTURE,
	WAIT_PACE_COUNT,
};

/* A wait is known by its thread and its start. */
struct wait_times {
	__u64 start_ns;
	__u64 woken_ns; /* 0 while it is blocked; start_ns if it never was */
};

/* RECORD_WAIT: the thread is back on a CPU at the header's time. */
struct wait_record {
	struct record_header header;
	struct wait_times times;
	__u64 weight; /* the waits that it stands for, times WAIT_WEIGHT_ONE */
	__u64 kernel_frames;
	__u64 kernel_addresses[SNAPSHOT_MAX_KERNEL_FRAMES];
};

/* RECORD_WAIT_STACK: the user stack of one wait or two. It has no snapshot if that could not be
 * taken. */
struct wait_stack_record {
	struct record_header header;
	__u64 ended_ns, begun_ns; /* the starts of a wait that is over and of a new one, or 0 */
};

enum listing_mode {
	LISTING_WAITS,   /* claims the waits that began before a time; describes each only once */
	LISTING_ADOPT,   /* writes nothing, and starts the clock of waits that BPF did not see begin
			  */
	LISTING_THREADS, /* every thread, not described */
	LISTING_WANTED,  /* the threads that a dump wants, described unless they run */
};

enum thread_state {
	THREAD_RUNNING,
	THREAD_RUNNABLE,
	THREAD_BLOCKED,
	THREAD_UNINTERRUPTIBLE,
	THREAD_STOPPED,
};

/* What the thread iterator writes. With a snapshot, which has no stack copy, it is "described". */
struct listed_thread {
	struct record_header header;
	struct wait_times times;
	__u64 task, switches; /* for asking later whether it has run since */
	__u64 state;
};

#endif
