/*
 * follower.h - follows one process's collectives. It gives each call one source: for NCCL the
 * plugin if the process has it, and otherwise the probes. Main thread only.
 */
#ifndef LOCKSTEP_COLLECTIVE_FOLLOWER_H
#define LOCKSTEP_COLLECTIVE_FOLLOWER_H

#include "agent/collectives/probes.h"
#include "agent/steps/steps.h"

struct follower;

/* What all followers share. */
struct follower_host {
	struct pipeline_parts parts;
	struct collective_probers probers;
	struct steps *steps;
	double allowance;     /* the share of a thread's time that a process's probes may take */
	uint64_t interval_ns; /* between windows */
	uint64_t started_ns;  /* of the agent */
};

enum follower_detail {
	FOLLOW_NOTHING,
	FOLLOW_THRIFTILY,
	FOLLOW_ALL_CALLS,
	FOLLOW_ALL_STACKS,
};

struct follower *follower__new(const struct follower_host *host,
			       struct process *process); /* NULL when out of memory */
/* Records what is left. `gone`: the process has exited or has exec'd. */
void follower__free(struct follower *follower, bool gone);

void follower__set_detail(struct follower *follower, enum follower_detail detail);
void follower__add_file(struct follower *follower, struct object *object);
void follower__add_record(struct follower *follower, const struct collective_record *record,
			  size_t bytes);
void follower__add_kernel(struct follower *follower, const struct event *kernel,
			  uint64_t launch_ns);

/* Call it after the kernel's rings are drained. Returns the time of its next turn. */
uint64_t follower__tick(struct follower *follower, uint64_t now_ns);
/* Whether the recorder has every call before that time, and every kernel so far is joined. */
bool follower__is_settled(const struct follower *follower, uint64_t time_ns);

#endif
