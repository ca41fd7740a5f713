/* probes.h - one process's probes on NCCL, Gloo and the plugin. Main thread only. */
#ifndef LOCKSTEP_COLLECTIVE_PROBES_H
#define LOCKSTEP_COLLECTIVE_PROBES_H

#include "agent/collectives/functions.h"
#include "agent/probes/prober.h"
#include "agent/stacks/object.h"

struct collective_probers {
	struct prober *entries, *returns;
	int targets_fd; /* the BPF map collective_targets */
};

/* Set the first two fields and target.stack_every, and zero the rest. */
struct collective_probes {
	const struct collective_probers *probers;
	uint32_t pid;
	struct collective_target target;
	struct {
		struct object *object; /* held; NULL until the process maps it */
		struct probe_link *entries, *returns;
	} sets[SET_COUNT];
};

/* Returns whether the file is new and one to probe. */
bool collective_probes__add_file(struct collective_probes *probes, struct object *object);
/* Does nothing if the set is attached or has no file. Returns 0, or logs and gives -errno. */
int collective_probes__attach(struct collective_probes *probes, enum function_set set);
void collective_probes__detach(struct collective_probes *probes, enum function_set set);
/* Gives BPF the target as it now stands. Returns 0, or logs and gives -errno. */
int collective_probes__aim(const struct collective_probes *probes);
void collective_probes__clear(struct collective_probes *probes);

#endif
