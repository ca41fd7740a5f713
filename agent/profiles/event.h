/* event.h - one thing that happened, as every source hands it to the recorder. */
#ifndef LOCKSTEP_EVENT_H
#define LOCKSTEP_EVENT_H

#include "agent/profiles/pool.h"

/* Where an event goes. With none of these, everywhere. */
enum event_flags {
	/* Only into captures: a sample at a capture's own rate, or a wait's exact outline. */
	EVENT_TIMELINE_ONLY = 1 << 0,
	/* Only into profiles: a share of a wait that goes on, or a sum of actions. */
	EVENT_PROFILE_ONLY = 1 << 1,
};

/* Mirrors wire.proto's Event. Pointers are from the pool; the recorder holds what it keeps. */
struct event {
	Wire__Kind kind;
	uint32_t flags;
	const struct thread *thread; /* required */
	const struct stack *stack;
	const char *name, *action, *detail;
	uint64_t start_ns; /* monotonic */
	uint64_t duration_ns;
	int64_t number;
	double weight; /* events that it stands for; 0 means 1 */

	uint64_t correlation, stream, bytes;
	uint32_t device, context, graph, shared_bytes, registers;
	uint32_t grid[3], block[3];
};

void event__hold(const struct event *event);
void event__drop(const struct event *event);

#endif
