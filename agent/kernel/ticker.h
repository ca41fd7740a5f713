/* ticker.h - runs a BPF program on every CPU's clock. */
#ifndef LOCKSTEP_TICKER_H
#define LOCKSTEP_TICKER_H

struct ticker;

/* Returns 0, or -errno after logging the cause. The caller owns *out, set only on success. */
int ticker__new(int program_fd, unsigned int hz, struct ticker **out);
void ticker__free(struct ticker *ticker); /* accepts NULL */

/* Opens a CPU's clock event, disabled. Returns its fd or -errno. */
int ticker__open_event(int cpu, unsigned int hz);

#endif
