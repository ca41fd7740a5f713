/* whole_run.h - the timeline that --capture records from start to exit. Main thread only. */
#ifndef LOCKSTEP_WHOLE_RUN_H
#define LOCKSTEP_WHOLE_RUN_H

#include "agent/pipeline.h"

struct whole_run;

/* Returns 0 or -ENOMEM. The caller frees *out either way. */
int whole_run__new(const struct pipeline_parts *parts, struct whole_run **out);
/* Both accept NULL. The first sends the last chunks; later events are ignored. */
void whole_run__finish(struct whole_run *run, uint64_t end_ns);
void whole_run__free(struct whole_run *run);

#endif
