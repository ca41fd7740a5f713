/*
 * nccl_ring.h - what the "nccl" ring (ring.h) carries. The library makes it when NCCL starts its
 * first communicator, before any collective. It needs no lease: a record costs less than asking.
 *
 * With LOCKSTEP_CAPTURE=1 that first start waits up to NCCL_START_WAIT_NS for `wake`.
 */
#ifndef LOCKSTEP_INJECT_NCCL_RING_H
#define LOCKSTEP_INJECT_NCCL_RING_H

#include "agent/inject/ring.h"

#define NCCL_RING_TOPIC "nccl"
#define NCCL_START_WAIT_NS 10000000000ULL

/*
 * void lockstep_collective_probe(uint64_t ticket): as GPU_PROBE_SYMBOL. It is called with 0 once
 * the ring exists, and with its ticket before the record of a call that was chosen for a stack.
 */
#define NCCL_PROBE_SYMBOL "lockstep_collective_probe"

/* Indexes of ring_header.controls. */
enum nccl_control {
	NCCL_CONTROL_STACK_EVERY, /* one call in N, at random, gets a stack; 0: none */
};

enum nccl_record_kind {
	NCCL_RECORD_CALL = RING_FIRST_TOPIC_KIND, /* struct nccl_call */
};

/* NCCL reports a call just after it has launched the kernel for it. */
struct nccl_call {
	struct ring_record record;
	/* That launch came between these two. Calls that share a kernel have the same times. */
	uint64_t start_ns, end_ns;
	uint64_t communicator; /* NCCL's hash */
	int64_t sequence;      /* of the communicator's collectives, from 0; or -1 */
	uint64_t count;
	uint32_t tid;
	uint32_t ticket; /* 0 without a stack */
	int32_t rank, size, peer;
	uint32_t operation, type, algorithm, protocol; /* names, as NCCL spells them */
	uint32_t last;                                 /* 1 if no more calls share its kernel */
};

_Static_assert(sizeof(struct nccl_call) == 88, "records are a shared format");

#endif
