/* collective_records.h - what collectives.bpf.c and agent/collectives tell each other. */
#ifndef LOCKSTEP_BPF_COLLECTIVE_RECORDS_H
#define LOCKSTEP_BPF_COLLECTIVE_RECORDS_H

#include "bpf/records.h"

#define COLLECTIVE_MAX_FUNCTIONS 64
#define GLOO_NAME_BYTES 40

enum collective_shape {
	COLLECTIVE_NCCL,        /* `subject` is the count, and the type follows it */
	COLLECTIVE_GROUP_START, /* no record */
	COLLECTIVE_GROUP_END,   /* no record */
	/* Reported on return, when `subject` points to the new communicator. */
	COLLECTIVE_INIT,        /* its id is on the stack */
	COLLECTIVE_INIT_SHARED, /* argument 4 points to its ids */
	COLLECTIVE_SPLIT,       /* `communicator` is the parent, and `peer` the colour */
	COLLECTIVE_END,         /* of a communicator */
	COLLECTIVE_GLOO,        /* `subject` is a Tensor, if there is one */
	COLLECTIVE_GLOO_LIST,   /* `subject` is a vector of them */
	COLLECTIVE_TICKET,      /* the plugin's probe point; `subject` is the ticket */
};

/* Where a function has its arguments, from 1. 0 means that it has no such argument. */
struct collective_signature {
	__u8 shape;
	__u8 communicator, subject, peer;
};

/* What to record of a process. Offsets are 0 if they are unknown. */
struct collective_target {
	__u64 since_ns, until_ns;
	__u32 stack_every;    /* one call in this many, at random, gets a stack; at least 1 */
	__u32 rank_offset;    /* in an ncclComm; its size follows */
	__u32 counter_offset; /* in a ProcessGroupGloo, of the count of its collectives */
	__u32 reserved;
};

/* RECORD_COLLECTIVE. A failed read leaves 0. */
struct collective_record {
	struct record_header header;
	__u64 group_ns; /* when the outermost ncclGroupStart came; 0 outside a group */
	__u64 communicator;
	__u64 subject; /* the count, the new communicator or the ticket */
	__u64 id_hash;
	__u32 function;
	__u32 dropped; /* by this program in any process, so far */
	__u32 traps;   /* on this thread since its previous record */
	__u32 cost_ns; /* of this program, on the thread's previous record */
	__s32 type;    /* NCCL's or PyTorch's number for it; -1 if unknown */
	__s32 rank, size, peer;
	__s64 sequence;             /* Gloo's own; -1 if unknown */
	char name[GLOO_NAME_BYTES]; /* of a Gloo group; no NUL if it is full */
};
_Static_assert(sizeof(struct collective_record) == 152, "no hidden padding");

#endif
