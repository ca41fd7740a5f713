/* code.h - reads a process's instructions: from its files where it can, or else from its memory. */
#ifndef LOCKSTEP_CODE_H
#define LOCKSTEP_CODE_H

#include "agent/stacks/instructions.h"
#include "agent/stacks/range.h"
#include "agent/stacks/space.h"

#define CODE_WINDOW_BYTES 2048

struct code {
	struct address_space *space;
	size_t budget; /* instructions that may still be decoded */
	struct range window;
	uint8_t bytes[CODE_WINDOW_BYTES];
};

void code__init(struct code *code, struct address_space *space, size_t budget);
/*
 * Points at the code at an address, and lowers *bytes (at most a window) to what is there. Valid
 * until the next call. NULL if it cannot be read.
 */
const uint8_t *code__read(struct code *code, uint64_t address, size_t *bytes);
/* False if it cannot be read, is no instruction, or the budget is spent. */
bool code__decode(struct code *code, uint64_t address, struct instruction *out);

#endif
