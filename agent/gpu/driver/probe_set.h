/* probe_set.h - the files to probe for one process, or for every process. Main thread only. */
#ifndef LOCKSTEP_PROBE_SET_H
#define LOCKSTEP_PROBE_SET_H

#include "agent/gpu/driver/probe_file.h"
#include "common/vector.h"

struct probe_set_entry {
	struct object *object; /* held */
	enum probe_library library;
	struct probe_file *file; /* read when first needed */
	struct probe_link *link;
};

/* Set the first two fields and zero the rest. */
struct probe_set {
	struct prober *prober;
	uint32_t pid; /* or PROBE_EVERY_PROCESS */
	VECTOR(struct probe_set_entry) entries;
};

/* Returns whether the file is new to the set. */
bool probe_set__add(struct probe_set *set, struct object *object, enum probe_library library);
/* Probes those of a library's files that are not probed yet. Returns 0, or logs and gives -errno.
 */
int probe_set__attach(struct probe_set *set, enum probe_library library);
void probe_set__detach(struct probe_set *set, enum probe_library library);
void probe_set__clear(struct probe_set *set); /* detaches too */

#endif
