/* transfer.h - what a profiler's event says about a collective, in the terms of the wire. */
#ifndef LOCKSTEP_IMPORT_TRANSFER_H
#define LOCKSTEP_IMPORT_TRANSFER_H

#include "common/collective.h"

struct transfer {
	const char *operation; /* static, such as "AllReduce"; NULL while unknown */
	int64_t sequence;
	uint64_t in_elements; /* of the whole input; 0 while unknown */
	struct collective_detail detail;
};

/* `size` is that of a communicator that the events do not name, or 0. */
struct transfer transfer__begin(const char *backend, uint32_t size);
/* Learns what it does not know yet from an event's name, such as "nccl:all_reduce", and detail. */
void transfer__learn(struct transfer *transfer, const char *name, const char *detail);
/* As the `bytes` of a KIND_TRANSFER. If the size is unknown, it is the whole input. */
uint64_t transfer__bytes(const struct transfer *transfer);

#endif
