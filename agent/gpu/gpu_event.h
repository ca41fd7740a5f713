/* gpu_event.h - a launch or a piece of device work on its way to the recorder. */
#ifndef LOCKSTEP_GPU_EVENT_H
#define LOCKSTEP_GPU_EVENT_H

#include "agent/profiles/event.h"

struct gpu_event {
	struct event event;
	uint64_t launch_ns; /* of device work; 0 if its launch was not seen */
	uint64_t spent_ns;  /* what its window had cost when it, or its launch, began */
	/* Its launch was chosen for a stack with a chance of 1 in this; or 0. */
	uint32_t stack_weight;
	bool is_rare; /* a blocking call that not every window probes */
};

/* The event is valid during the call. */
typedef void (*gpu_event_sink)(void *context, const struct gpu_event *event);

#endif
