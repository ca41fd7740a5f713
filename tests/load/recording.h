/*
 * recording.h - windows for a node of 8 ranks, made from those that a real agent recorded. Each
 * rank's window is that of one recorded rank of every job in the recording, so a job on the CPU can
 * give its deep stacks and one on the simulated GPU its kernels. Samples, waits and steps come from
 * the first job alone, and samples are thinned to those of one busy core at the default 19 Hz.
 */
#ifndef LOCKSTEP_TESTS_RECORDING_H
#define LOCKSTEP_TESTS_RECORDING_H

#include <jansson.h>

#include "common/wire.pb-c.h"

#define RANKS_PER_NODE 8
#define FIRST_PID 1000 /* that of a node's first rank */

struct recording;

/* Reads the store in `dir`. Returns 0, or -errno after logging the cause. */
int recording__load(const char *dir, struct recording **out);
void recording__free(struct recording *recording); /* accepts NULL */

/* Windows repeat when the recording is used up. The caller may change their numbers. */
Wire__Batch *recording__window(struct recording *recording, uint64_t number); /* or NULL */
json_t *recording__heartbeat(struct recording *recording);

#endif
