/*
 * stacks.h - turns registers and stack bytes into named frames. This handle holds what processes
 * share: open files, caches by build id, and the kernel's names. Main thread only.
 */
#ifndef LOCKSTEP_STACKS_H
#define LOCKSTEP_STACKS_H

#include "agent/profiles/pool.h"
#include "agent/stacks/object.h"
#include "agent/stacks/space.h"
#include "agent/stacks/unwind.h"

/* Zeros give the defaults. */
struct stacks_options {
	size_t cache_bytes;   /* unwinding rules and symbol indexes; 48 MiB */
	const char *kallsyms; /* "/proc/kallsyms" */
};

/* options may be NULL. Returns NULL when out of memory. The pool must outlive the handle. */
struct stacks *stacks__new(struct pool *pool, const struct stacks_options *options);
void stacks__free(struct stacks *stacks); /* accepts NULL; free every address space first */

/*
 * The frame for a kernel address, or NULL when out of memory. `returns` is true for every address
 * of a stack but the interrupted one.
 */
const struct frame *stacks__kernel_frame(struct stacks *stacks, uint64_t address, bool returns);

/* Drops the least recently used caches until the rest fit. Call it before each pool__sweep(). */
void stacks__trim(struct stacks *stacks);
/* Lowers the caches' bound to `bytes`. 0 restores it. */
void stacks__squeeze(struct stacks *stacks, size_t bytes);
size_t stacks__bytes(const struct stacks *stacks);

#endif
