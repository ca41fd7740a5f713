/* walker.h - the walker of bpf/python_walk.h, on a process's memory from outside. */
#ifndef LOCKSTEP_PYTHON_WALKER_H
#define LOCKSTEP_PYTHON_WALKER_H

#include "agent/python/codes.h"
#include "agent/stacks/space.h"

/* Adds the codes that it meets to `codes`. Returns the bytes of *stack; 0 if it has no Python. */
size_t walker__walk(const struct python_runtime *target, struct address_space *space,
		    uint64_t thread_pointer, struct codes *codes, struct python_stack *stack);

#endif
