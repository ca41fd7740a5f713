/*
 * clients.h - notices other users of CUPTI, such as torch.profiler, by probes on libcupti, and
 * makes the library give way to them. Main thread only.
 */
#ifndef LOCKSTEP_CLIENTS_H
#define LOCKSTEP_CLIENTS_H

#include "agent/inject/gpu_ring.h"
#include "agent/pipeline.h"

struct clients;

/* The other client of one process, from its first call on. */
struct other_client {
	enum gpu_other_client hold;
	uint64_t called_ns; /* of its latest call */
	char origin[256];   /* its first call, such as "cuptiSubscribe from main (train.py:7)" */
};

/* Call it before the BPF programs are loaded. NULL when out of memory. */
struct clients *clients__new(const struct pipeline_parts *parts, bool perf_uprobes);
void clients__free(struct clients *clients); /* accepts NULL; after the processes are removed */

/* The process has initialised CUDA with the library. Returns its other client, or NULL. */
const struct other_client *clients__watch(struct process *process);

#endif
