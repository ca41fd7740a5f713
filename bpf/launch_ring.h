/* launch_ring.h - the ring of every probe on a library. The agent sets its size. */
#ifndef LOCKSTEP_BPF_LAUNCH_RING_H
#define LOCKSTEP_BPF_LAUNCH_RING_H

#include "bpf/kernel_types.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, PAGE_BYTES);
} launches SEC(".maps") __weak;

#endif
