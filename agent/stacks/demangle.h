/* demangle.h - C++ names as people write them. */
#ifndef LOCKSTEP_DEMANGLE_H
#define LOCKSTEP_DEMANGLE_H

#include "agent/profiles/pool.h"

/*
 * A symbol's name as a text of the pool: demangled if it can be, otherwise unchanged. Time and
 * memory are bounded, though a short name can stand for gigabytes of text.
 */
const char *demangle(struct pool *pool, const char *name);

#endif
