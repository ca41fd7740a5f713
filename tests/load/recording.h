/*
 * recording.h - windows for a node of 8 ranks, made from those that a real agent recorded. Each
 * rank's window is that of one recorded rank of every job in the recording, so a job on the CPU can
 * give its deep stacks and one on the simulated GPU its kernels. Samples, waits and steps come from
 * the first job alone. Its samples and waits, taken at a high rate, are dealt out in hands of as
 * many as the default settings give, so a short recording has the variety of a long one.
 */
#ifndef LOCKSTEP_TESTS_RECORDING_H
#define LOCKSTEP_TESTS_RECORDING_H

#include <jansson.h>

#include "collector/upkeep/merger.h"

#define RANKS_PER_NODE 8
#define RECORDING_WINDOWS 60 /* different ones: those of ten minutes */
#define FIRST_PID 1000       /* that of a node's first rank */

struct recording;

/* Reads the store in `dir`. Returns 0, or -errno after logging the cause. */
int recording__load(const char *dir, struct recording **out);
void recording__free(struct recording *recording); /* accepts NULL */

/* Adds a node's window, whose number is under RECORDING_WINDOWS. Returns 0 or -ENOMEM. */
int recording__play(const struct recording *recording, uint64_t number, struct merger *merger);
json_t *recording__heartbeat(struct recording *recording);

#endif
