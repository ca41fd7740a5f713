/*
 * throttle.h - fits one thread's CPU samples and stacks of waits into the overhead budget, from
 * what they were measured to cost. Pure. Neither of its means biases a total.
 */
#ifndef LOCKSTEP_THROTTLE_H
#define LOCKSTEP_THROTTLE_H

#include <stdbool.h>
#include <stdint.h>

#include "bpf/cost_records.h"

struct throttle_options {
	double budget;  /* a share of one thread's time */
	bool keep_rate; /* the user has chosen the rate of samples */
};

/* Shares of the thread's time, lately. */
struct thread_load {
	double fixed;         /* what cannot be shed: timing waits, mappings, collectives */
	double sampling;      /* as it would be with every tick sampled */
	double wait_stacks;   /* at the present pace */
	double wait_stack_ns; /* of one wait that is reported */
	bool has_windows;     /* its process uses the GPU */
};

/* Stacks of waits give way first. Returns false, and the full pace, if nothing has to. */
bool throttle__pace(const struct throttle_options *options, const struct thread_load *load,
		    struct thread_pace *pace);

#endif
