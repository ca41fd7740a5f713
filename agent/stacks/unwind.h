/* unwind.h - walks a copy of a thread's stack. Main thread only. */
#ifndef LOCKSTEP_UNWIND_H
#define LOCKSTEP_UNWIND_H

#include "agent/profiles/pool.h"
#include "agent/stacks/registers_x86_64.h"
#include "agent/stacks/space.h"

struct unwind_input {
	/* By DWARF number. The pc is the next instruction to run, as in a sample or a uprobe. */
	uint64_t registers[DWARF_REGISTERS];
	uint32_t unknown; /* a bit for each register that is missing; pc and sp are required */
	uint64_t stack_address; /* of stack[0]; at or below sp */
	const void *stack;
	size_t stack_bytes;
};

/* Addresses are the process's. */
struct native_frame {
	const struct frame *frame; /* from the pool; never NULL */
	uint64_t pc;               /* the leaf's pc, or a return address */
	uint64_t sp, cfa;          /* its locals lie in [sp, cfa); cfa is 0 if unknown */
	uint64_t function;         /* start of the function, or of its cold part; 0 if unknown */
	struct object *object;     /* NULL unless the code is from a file */
};

struct unwind_result {
	size_t count;
	bool complete; /* it reached the root; otherwise count LOSS_STACKS_TRUNCATED */
	bool damaged;  /* it met a damaged or unreadable file: count LOSS_STACKS_DAMAGED */
	bool unmapped; /* it met an address in no known mapping: reloading the space may help */
};

/* Fills frames, leaf first. Keeps nothing of the input. */
struct unwind_result unwind__stack(struct address_space *space, const struct unwind_input *input,
				   struct native_frame *frames, size_t capacity);

#endif
