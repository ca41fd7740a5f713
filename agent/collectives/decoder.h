/*
 * decoder.h - turns one process's probe records into calls. It names and numbers NCCL's
 * communicators, and claims a name or a number only if it saw all that led to it. No I/O.
 */
#ifndef LOCKSTEP_COLLECTIVE_DECODER_H
#define LOCKSTEP_COLLECTIVE_DECODER_H

#include "agent/collectives/call.h"
#include "bpf/collective_records.h"

/* All zeros is an empty one. */
struct decoder {
	struct known_communicator *communicators;
	uint32_t dropped; /* as of the latest record */
};

/*
 * Takes every record, in order; its function must be in range. Returns whether it is a call, and
 * then fills all but the call's pointers.
 */
bool decoder__read(struct decoder *decoder, const struct collective_record *record,
		   struct collective_call *out);
/* Calls went unseen, so no communicator's count is known any more. */
void decoder__note_gap(struct decoder *decoder);
void decoder__clear(struct decoder *decoder);

#endif
