/*
 * device_facts.h - which device each context is on, and the devices' properties,
 * made from the library's untrusted records. Main thread only.
 */
#ifndef LOCKSTEP_DEVICE_FACTS_H
#define LOCKSTEP_DEVICE_FACTS_H

#include "agent/inject/gpu_ring.h"
#include "agent/profiles/event.h"
#include "agent/rings/workload_names.h"

#define DEVICE_FACTS_CONTEXTS 64

/* Which device each context is on. All zeros is an empty one. */
struct context_devices {
	struct {
		uint32_t context, device;
	} slots[DEVICE_FACTS_CONTEXTS];
	uint32_t latest_device;
};

void context_devices__note(struct context_devices *map, uint32_t context, uint32_t device);
/* For a context that has done no work, the device that worked last. */
uint32_t context_devices__find(const struct context_devices *map, uint32_t context);

/* A KIND_DEVICE_PROPERTIES event. Its `detail` is NULL when out of memory. */
struct event device_facts__properties(struct workload_names *names, const struct gpu_device *record,
				      uint64_t now_ns);

#endif
