/*
 * variables.h - follows the environment of a running process. /proc has only the one that it was
 * started with, so this reads the C library's `environ` in its memory.
 */
#ifndef LOCKSTEP_VARIABLES_H
#define LOCKSTEP_VARIABLES_H

#include "agent/processes/identity.h"

struct address_space;

/* Zero it for each new program. */
struct variables {
	uint64_t address; /* of `environ`; 0 until it is found */
	size_t searched;  /* the number of mappings when it was last looked for */
	uint64_t hash;    /* of the list of pointers as it was last read */
};

/*
 * Returns true, with the variables that give a rank in `buffer` and *out, if any variable has been
 * set since the last call. Otherwise it costs two system calls. The process is not paused, and may
 * hold anything.
 */
bool variables__read_ranks(struct variables *variables, struct address_space *space, char *buffer,
			   size_t capacity, struct string_block *out);

#endif
