/*
 * marks_package.h - what the Python package calls beyond lockstep.h. It is no public interface, but
 * the two are installed apart, so a change here needs a new PACKAGE_PROTOCOL.
 */
#ifndef LOCKSTEP_INJECT_MARKS_PACKAGE_H
#define LOCKSTEP_INJECT_MARKS_PACKAGE_H

#include "agent/inject/marks_ring.h"

#define PACKAGE_PROTOCOL 1

/* The job, rank and pid are those that the last agent gave. */
struct package_view {
	uint64_t job;
	int32_t rank;
	uint32_t pid, has_agent;
	char run[MARKS_MAX_RUN_BYTES + 1];
};

int lockstep_package_protocol(void);
/* Sets MARKS_STATUS_PACKAGE and MARKS_STATUS_SENDING. */
void lockstep_package_status(unsigned int status, unsigned int sending);
void lockstep_package_view(struct package_view *view);
/* lockstep_step(). Returns the marks_option bits that a request wants for the step that begins. */
unsigned int lockstep_package_step(void);

/* torch.profiler has been running since this time. */
void lockstep_package_operators_begin(uint64_t start_ns);
/* Returns -EAGAIN while the agent has to make room, and -ENOENT with no agent. */
int lockstep_package_operator(const char *name, const char *detail, uint32_t tid, uint64_t start_ns,
			      uint64_t end_ns);
void lockstep_package_lose_operators(uint64_t count);
/* For the capture that has this process. */
void lockstep_package_warn(const char *sentence);

#endif
