/* kallsyms.h - names for kernel addresses. Reads the list on first use. */
#ifndef LOCKSTEP_KALLSYMS_H
#define LOCKSTEP_KALLSYMS_H

#include "agent/profiles/pool.h"

struct kallsyms;

/* `path` must outlive the handle. NULL when out of memory. */
struct kallsyms *kallsyms__new(struct pool *pool, const char *path);
void kallsyms__free(struct kallsyms *kallsyms); /* accepts NULL */

/* A frame without a name has no offset either: kernel addresses do not leave the node. */
const struct frame *kallsyms__frame(struct kallsyms *kallsyms, uint64_t address);

#endif
