/*
 * overhead.h - keeps account of the time that lockstep takes from each workload thread, reports it
 * with the profiles, and slows the sampling of a thread that would exceed the budget. BPF programs
 * book theirs through bpf/cost.h. Main thread only.
 */
#ifndef LOCKSTEP_OVERHEAD_H
#define LOCKSTEP_OVERHEAD_H

#include "agent/pipeline.h"
#include "common/costs.h"

/* A cost that belongs to no one thread. It is taken to hold up the process's busiest one. */
#define OVERHEAD_ANY_THREAD 0

struct overhead;

/*
 * Make it after the modules that charge, so that its turns follow theirs. With `keep_rate` it never
 * leaves out a CPU sample. 0 or -ENOMEM.
 */
int overhead__new(const struct pipeline_parts *parts, bool keep_rate, struct overhead **out);
void overhead__free(struct overhead *overhead); /* accepts NULL; no process may be left */

/* For a cost that BPF has not booked. Cheap enough for every event. */
void overhead__charge(struct process *process, uint32_t tid, enum cost_source source, uint64_t ns);
/* The share of the busiest thread's time that always-on work outside GPU windows has lately had. */
double overhead__steady_share(const struct process *process);
/* The share that all always-on work had of its busiest thread in the last profile window. */
double overhead__reported_share(const struct process *process);

#endif
