/* launch_records.h - what launch.bpf.c and agent/gpu tell each other. Compiles on both sides. */
#ifndef LOCKSTEP_BPF_LAUNCH_RECORDS_H
#define LOCKSTEP_BPF_LAUNCH_RECORDS_H

#include "bpf/records.h"

/* How a probed function takes its arguments. */
enum probe_shape {
	SHAPE_KERNEL,        /* function, grid x y z, block x y z, shared bytes, stream */
	SHAPE_KERNEL_CONFIG, /* a pointer to a CUlaunchConfig */
	SHAPE_GRAPH,         /* graph, stream */
	SHAPE_CORRELATION,   /* the library's probe point */
	SHAPE_SYNC,          /* it may block; no argument is read */
	SHAPE_COPY,          /* likewise, but the third is the size */
};

#define PROBE_LINK_SLOTS 64
#define PROBE_MAX_TEXT_PAGES ((1 << 18) - 1)

/* Each probe's attach cookie. */
union probe_cookie {
	__u64 word;
	struct {
		__u64 function : 7; /* its row in agent/gpu/driver/probe_table.c */
		__u64 shape : 3;
		__u64 link_slot : 6;    /* differs between links that may share a probe */
		__u64 forwards : 1;     /* the function can jump on to another probed one */
		__u64 stepped : 1;      /* the kernel must single-step its instruction */
		__u64 stack_bytes : 10; /* from sp up to the return address */
		/* The file's code, in pages before the probe's and from it on. */
		__u64 pages_before : 18;
		__u64 pages_after : 18;
	};
};
_Static_assert(sizeof(union probe_cookie) == 8, "a cookie is one word");

/* As the agent has measured them on itself. */
struct trap_costs {
	__u32 emulated_ns, stepped_ns;
	__u32 return_ns; /* on top of the entry's */
};

#define TARGET_NO_LIMIT (~0ULL) /* a capture */

/* What to record of a process; common/window_gate.h has the rules. */
struct launch_target {
	__u64 since_ns, until_ns, limit_ns;
	/* One call in this many, at random, gets a stack; with 0, such calls are not recorded. */
	__u32 stack_every, sync_stack_every;

	/* Written by BPF; see struct window_usage. */
	__u64 calls, calls_ns, stacks, stacks_ns, waste_ns;
	__u64 lag_ns, cut_ns;
};

/* RECORD_LAUNCH. One that has a stack_weight and no snapshot had its stack shed. */
struct launch_record {
	struct record_header header;
	__u64 stream;
	__u32 grid[3], block[3];
	__u32 shared_bytes;
	__u32 correlation;
	__u32 stack_weight;
	__u32 spent_us; /* what the window had cost before it */
	__u32 function, shape;
};
_Static_assert(sizeof(struct launch_record) == 96, "no hidden padding");

/* RECORD_SYNC. The header has the time of the return. */
struct sync_record {
	struct record_header header;
	__u64 start_ns, spent_ns, bytes;
	__u32 function, stack_weight;
};
_Static_assert(sizeof(struct sync_record) == 72, "no hidden padding");

/* One that has not returned. */
struct open_call {
	struct sync_record record;
	__u64 frame, since_ns, cost_ns;
};

#endif
