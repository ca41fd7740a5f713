/* codes.h - the code objects that the walker has announced, by id, and their frames. */
#ifndef LOCKSTEP_PYTHON_CODES_H
#define LOCKSTEP_PYTHON_CODES_H

#include "agent/python/qualifier.h"
#include "bpf/python_records.h"

struct code;
struct codes;

/* Asks the walker to announce a code again when it next meets it. */
typedef void (*code_retractor)(void *context, uint64_t id);

struct codes *codes__new(struct pool *pool, code_retractor retract, void *context); /* or NULL */
void codes__free(struct codes *codes); /* accepts NULL */

/* Takes a record of `bytes` in all. Returns 0, -EINVAL, or -ENOMEM when the cache is full. */
int codes__add(struct codes *codes, const struct python_code *record, size_t bytes);
/* Returns NULL if it is not known. The code is valid until the next codes__age(). */
struct code *codes__find(struct codes *codes, uint64_t id);
/* Frees what has not been used for a while. Every record made before the last call must be done. */
void codes__age(struct codes *codes, uint64_t now_ns);

/* Completes a name that is not qualified. It tries once, when the qualifier is first ready. */
void code__qualify(struct code *code, const struct qualifier *qualifier);
/* Returns NULL for code that is the interpreter's own plumbing, and when out of memory. */
const struct frame *code__frame(struct code *code, struct pool *pool, uint32_t position);

#endif
