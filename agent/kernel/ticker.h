/* ticker.h - runs the sampler on every CPU's clock. */
#ifndef LOCKSTEP_TICKER_H
#define LOCKSTEP_TICKER_H

#include "bpf/records.h"

struct ticker;

/* Returns 0, or -errno after logging the cause. The caller owns *out, set only on success. */
int ticker__new(int program_fd, enum tick_purpose purpose, unsigned int hz, struct ticker **out);
void ticker__free(struct ticker *ticker); /* accepts NULL */

/* Opens a CPU's clock event, disabled. Returns its fd or -errno. */
int ticker__open_event(int cpu, unsigned int hz);

#endif
