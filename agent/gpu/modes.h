/*
 * modes.h - decides each process's GPU mode, from the node's default, the process's own setting and
 * the `mode` requests so far. docs/reference/gpu.md says which wins. Main thread only.
 */
#ifndef LOCKSTEP_MODES_H
#define LOCKSTEP_MODES_H

#include "agent/inject/gpu_ring.h"
#include "agent/processes/processes.h"
#include "common/request.h"

/* For a process that did not set LOCKSTEP_GPU_MODE, or has no library to say so. */
#define GPU_MODE_UNSET (-1)

extern const char *const gpu_mode_names[]; /* by enum gpu_mode; ends in NULL */

struct modes;

/* Reads the requests that an earlier run kept in data_dir. NULL when out of memory. */
struct modes *modes__new(enum gpu_mode node_default, const char *data_dir);
void modes__free(struct modes *modes); /* accepts NULL */

/* Keeps a copy of a request. Returns 0, -ENOSPC if there are too many, or -ENOMEM. */
int modes__add(struct modes *modes, const struct request *request);
/* `own` is an enum gpu_mode or GPU_MODE_UNSET. */
enum gpu_mode modes__of(const struct modes *modes, const struct process *process, int own);
bool modes__is_target(const struct request *request, const struct process *process);

#endif
