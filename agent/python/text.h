/* text.h - turns the contents of a Python str into UTF-8. */
#ifndef LOCKSTEP_PYTHON_TEXT_H
#define LOCKSTEP_PYTHON_TEXT_H

#include "agent/profiles/pool.h"

/*
 * Characters are 1, 2 or 4 bytes wide; `bytes` is at most PYTHON_MAX_TEXT_BYTES. Returns a text of
 * the pool, or NULL if it is empty or there is no memory.
 */
const char *text__from_python(struct pool *pool, const void *data, size_t bytes,
			      size_t character_bytes);

#endif
