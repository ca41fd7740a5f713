/*
 * scaler.h - keeps one process's events from one always-on window until it is known how much time
 * the window stands for, and then scales them.
 */
#ifndef LOCKSTEP_SCALER_H
#define LOCKSTEP_SCALER_H

#include "agent/gpu/gpu_event.h"
#include "common/vector.h"

/* All zeros is an empty one. */
struct scaler {
	VECTOR(struct gpu_event) events;
};

/* Returns 0, or -ENOMEM when it is full. */
int scaler__add(struct scaler *scaler, const struct gpu_event *event);

/*
 * Hands on the events, for profiles only, weighted to stand for `present_ns`, and empties the
 * scaler.
 *
 * Time that probes took from a thread is time in which it could not launch, so it does not count as
 * traced. Among a thread's events of one name, those with a stack stand for those without.
 */
void scaler__release(struct scaler *scaler, uint64_t traced_ns, uint64_t present_ns,
		     gpu_event_sink sink, void *context);
void scaler__clear(struct scaler *scaler);

#endif
