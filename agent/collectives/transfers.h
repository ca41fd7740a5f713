/*
 * transfers.h - joins one process's NCCL kernels to the calls that they carry out, by the thread
 * and the time of their launch. Main thread only.
 */
#ifndef LOCKSTEP_COLLECTIVE_TRANSFERS_H
#define LOCKSTEP_COLLECTIVE_TRANSFERS_H

#include "agent/collectives/call.h"
#include "agent/profiles/recorder.h"

/* Set the first two fields and zero the rest. */
struct transfers {
	struct pool *pool;
	struct recorder *recorder;
	struct transfer_plan *plans; /* the latest first */
	size_t plan_count;
	struct transfer_kernel *kernels; /* waiting for their calls */
	size_t kernel_count;
};

/* `event` is the call's KIND_COLLECTIVE. Each thread's calls must come in order. */
void transfers__add_call(struct transfers *transfers, const struct collective_call *call,
			 const struct event *event);
void transfers__add_kernel(struct transfers *transfers, const struct event *event,
			   uint64_t launch_ns);
/*
 * Records a KIND_TRANSFER for each kernel whose calls have come. Every call made before
 * `complete_ns` must have been added.
 */
void transfers__join(struct transfers *transfers, uint64_t complete_ns);
/* Whether a join with that time has tried every kernel. */
bool transfers__has_tried_all(const struct transfers *transfers, uint64_t complete_ns);
/* Calls may go unseen from now on, so a later kernel is not taken for an earlier call's. */
void transfers__note_gap(struct transfers *transfers, uint64_t time_ns);
void transfers__clear(struct transfers *transfers);

#endif
