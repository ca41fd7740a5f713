/* rings.h - reads the BPF rings, so that no record is handled before the mappings it needs. */
#ifndef LOCKSTEP_KERNEL_RINGS_H
#define LOCKSTEP_KERNEL_RINGS_H

#include "agent/kernel/kernel.h"

struct kernel_rings;

/* Functions that return int give 0 or -errno. The caller owns *out, set only on success. */
int kernel_rings__new(int main_fd, record_handler handler, void *context,
		      struct kernel_rings **out);
void kernel_rings__free(struct kernel_rings *rings); /* accepts NULL */
int kernel_rings__add(struct kernel_rings *rings, int map_fd);

int kernel_rings__fd(const struct kernel_rings *rings);
void kernel_rings__acknowledge(struct kernel_rings *rings); /* as kernel__acknowledge() */
void kernel_rings__drain(struct kernel_rings *rings);       /* as kernel__drain() */

#endif
