/* pipeline.h - wires the agent's modules together and runs their one loop. Main thread only. */
#ifndef LOCKSTEP_PIPELINE_H
#define LOCKSTEP_PIPELINE_H

#include "agent/loop.h"
#include "agent/processes/resolver.h"

struct agent_options;
struct gpu;
struct pipeline;
struct pods;

/*
 * A module is made in pipeline.c with the parts below, before the BPF programs are loaded. It then
 * registers what it needs: kernel__handle(), processes__observe(), loop__add(), loop__watch().
 */
struct pipeline_parts {
	struct loop *loop;
	struct pool *pool;
	struct outbox *outbox;
	struct recorder *recorder;
	struct kernel *kernel;
	struct stacks *stacks;
	struct pods *pods; /* NULL without --kubernetes */
	struct processes *processes;
	struct python *python;
	struct resolver *resolver;
	struct gpu *gpu;
	double budget; /* --overhead-budget, as a share of one thread's time */
};

/* Both return 0, or log the cause and return -errno. Sampling is on when the first returns. */
int pipeline__start(const struct agent_options *options, struct pipeline **out);
/* Runs until SIGTERM, SIGINT or SIGHUP, and then flushes everything. */
int pipeline__run(struct pipeline *pipeline);
void pipeline__free(struct pipeline *pipeline); /* accepts NULL */

#endif
