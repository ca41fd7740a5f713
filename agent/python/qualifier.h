/*
 * qualifier.h - qualified names for 3.9 and 3.10, whose code objects have only a bare one. It looks
 * through the module's functions and classes, in the live process, for the one that owns the code.
 */
#ifndef LOCKSTEP_PYTHON_QUALIFIER_H
#define LOCKSTEP_PYTHON_QUALIFIER_H

#include "agent/profiles/pool.h"
#include "agent/python/interpreter.h"
#include "agent/stacks/space.h"

/* A code object as the walker met it. Addresses are the process's; texts are from the pool. */
struct bare_code {
	uint64_t address, globals;
	const char *name, *file;
	uint32_t first_line;
};

struct qualifier {
	struct pool *pool;
	struct address_space *space;
	const struct interpreter *interpreter;
	uint64_t bias;
	uint32_t *budget; /* reads of the process that may still be made */
};

/* Whether the process still lives, and the budget allows a search. */
bool qualifier__is_ready(const struct qualifier *qualifier);
/* Only when ready. Returns a text of the pool, or NULL if the owner was not found. */
const char *qualifier__name(const struct qualifier *qualifier, const struct bare_code *code);

#endif
