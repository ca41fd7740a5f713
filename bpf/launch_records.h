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
};

#define PROBE_LINK_SLOTS 64
#define PROBE_MAX_TEXT_PAGES ((1 << 18) - 1)

/* Each probe's attach cookie. */
union probe_cookie {
	__u64 word;
	struct {
		__u64 function : 7; /* its row in agent/gpu/probe_table.c */
		__u64 shape : 3;
		__u64 link_slot : 6;    /* differs between links that may share a probe */
		__u64 forwards : 1;     /* the function can jump on to another probed one */
		__u64 stack_bytes : 11; /* from sp up to the return address */
		/* The file's code, in pages before the probe's and from it on. */
		__u64 pages_before : 18;
		__u64 pages_after : 18;
	};
};
_Static_assert(sizeof(union probe_cookie) == 8, "a cookie is one word");

/* What to record of a process. */
struct launch_target {
	__u64 since_ns, until_ns;
	__u32 stack_every; /* one launch in this many, at random, gets a stack; 0 for no launches */
	__u32 reserved;
};

/* RECORD_LAUNCH. One that has a stack_weight and no snapshot had its stack shed. */
struct launch_record {
	struct record_header header;
	__u64 stream;
	__u32 grid[3], block[3];
	__u32 shared_bytes;
	__u32 correlation;
	__u32 stack_weight;
	__u32 cost_ns; /* of this program, on the thread's previous record */
	__u32 function, shape;
};
_Static_assert(sizeof(struct launch_record) == 96, "no hidden padding");

#endif
