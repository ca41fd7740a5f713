/* plugin.h - the agent's end of the NCCL plugin in one process. Main thread only. */
#ifndef LOCKSTEP_COLLECTIVE_PLUGIN_H
#define LOCKSTEP_COLLECTIVE_PLUGIN_H

#include "agent/collectives/call.h"
#include "agent/processes/resolver.h"

struct plugin;

struct plugin_options {
	struct pool *pool;
	struct recorder *recorder; /* for losses */
	struct process *process;
	uint64_t since_ns; /* earlier calls were made before this agent looked, and are left out */
	call_sink sink;
	void *context;
};

/* Returns 0, -ENOENT while the process has no ring, or logs the cause and returns -errno. */
int plugin__open(const struct plugin_options *options, struct plugin **out);
/* Accepts NULL. Hands on whatever is left. */
void plugin__close(struct plugin *plugin, bool process_gone);

/* One call in this many gets a stack; 0 for none. */
void plugin__ask_for_stacks(struct plugin *plugin, uint32_t every);
/* A hit of the probe point. */
void plugin__add_stack(struct plugin *plugin, uint32_t ticket, const struct resolved *hit);
/*
 * Hands on the calls, in order. Returns whether some wait for their stacks; the next drain hands
 * them on, so drain the kernel's rings in between.
 */
bool plugin__drain(struct plugin *plugin);

#endif
