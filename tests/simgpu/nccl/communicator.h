/*
 * communicator.h - the inside of the simulated libnccl. The ranks of a communicator meet in a file
 * that its unique id names, and that is removed once all of them have it mapped.
 */
#ifndef LOCKSTEP_SIMGPU_COMMUNICATOR_H
#define LOCKSTEP_SIMGPU_COMMUNICATOR_H

#include <nccl.h>

#include "tests/simgpu/simgpu.h"

#define MAX_RANKS 128
#define ARRIVAL_SLOTS 64 /* collectives of one communicator that may run at once */

enum operation {
	ALL_REDUCE,
	ALL_GATHER,
	REDUCE_SCATTER,
	BROADCAST,
	REDUCE,
	ALL_TO_ALL,
	SEND,
	RECEIVE,
	OPERATIONS
};

struct arrival {
	uint64_t sequence; /* from 1; stored last */
	uint64_t time_ns;
	uint32_t operation; /* of a collective */
};

struct meeting {
	uint32_t joined;
	struct member {
		struct arrival arrivals[ARRIVAL_SLOTS];
		struct arrival exchanges[MAX_RANKS][2]; /* the latest receive and send, by peer */
		uint32_t splits;                        /* stored last */
		int colors[2], keys[2];                 /* by the parity of `splits` */
	} members[MAX_RANKS];
};

struct ncclComm {
	struct meeting *meeting;
	uint64_t hash, sequence;
	int rank, size;
	uint32_t exchanges[MAX_RANKS][2];
	void *profiler;
	uint64_t reported[OPERATIONS];
};

/* The real library exports each function under a second name, at the same address. */
#define PROFILING_ALIAS(name) extern __typeof__(name) p##name __attribute__((alias(#name)))

#endif
