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

/* The event stands for `weight` within its window. Returns 0, or -ENOMEM when it is full. */
int scaler__add(struct scaler *scaler, const struct gpu_event *event, double weight);

/*
 * Hands on the events, for profiles only, with their weights multiplied by `scale`, and empties the
 * scaler. Among a thread's events of one name, those with a stack stand for those without.
 */
void scaler__release(struct scaler *scaler, double scale, gpu_event_sink sink, void *context);
void scaler__clear(struct scaler *scaler);

#endif
