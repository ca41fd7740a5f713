/* calls.h - judges whether a word on the stack can be the return address of a given function. */
#ifndef LOCKSTEP_CALLS_H
#define LOCKSTEP_CALLS_H

#include "agent/stacks/code.h"

/* In rising order of belief. */
enum link {
	LINK_NONE,      /* no call precedes the address */
	LINK_ELSEWHERE, /* the call leads to another function, so the address is stale */
	LINK_POSSIBLE,  /* the call's target is computed, or the code cannot be read */
	LINK_CERTAIN,   /* the call leads there, perhaps by way of a PLT or tail calls */
};

/* Where a frame's function is, in the process's addresses. */
struct callee {
	struct range range;
	bool bounded; /* the range is the function, and not merely around it */
};

enum link calls__check(struct code *code, uint64_t return_address, const struct callee *callee);

#endif
