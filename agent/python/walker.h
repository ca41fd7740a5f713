/* walker.h - the walker of bpf/python_walk.h, on a process's memory from outside. */
#ifndef LOCKSTEP_PYTHON_WALKER_H
#define LOCKSTEP_PYTHON_WALKER_H

#include "agent/python/codes.h"
#include "agent/stacks/space.h"
#include "common/vector.h"

struct thread_state_place {
	uint64_t thread_pointer, address;
};

typedef VECTOR(struct thread_state_place) thread_states;

/*
 * Replaces *states with those of the process's threads. One list serves the walks of all threads
 * that have slept since, which would otherwise each read it anew.
 */
void walker__list(const struct python_runtime *target, struct address_space *space,
		  thread_states *states);

/* Adds the codes that it meets to `codes`. Returns the bytes of *stack; 0 if it has no Python. */
size_t walker__walk(const struct python_runtime *target, struct address_space *space,
		    const thread_states *states, uint64_t thread_pointer, struct codes *codes,
		    struct python_stack *stack);

#endif
