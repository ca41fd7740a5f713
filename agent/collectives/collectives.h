/*
 * collectives.h - records the collectives of NCCL and Gloo, and joins NCCL's to their kernels. It
 * keeps PROCESS_SLOT_COLLECTIVES. Main thread only.
 */
#ifndef LOCKSTEP_COLLECTIVES_H
#define LOCKSTEP_COLLECTIVES_H

#include "agent/control/control.h"
#include "agent/gpu/gpu.h"

struct collectives;

/*
 * Call it after gpu__new(), and before the BPF programs are loaded. It makes the module that infers
 * steps too. Returns 0, or logs and gives -errno.
 */
int collectives__new(const struct pipeline_parts *parts, struct control *control,
		     const struct gpu_options *options, struct collectives **out);
/* Accepts NULL; every process must have been removed. */
void collectives__free(struct collectives *collectives);

#endif
