/*
 * python_trust.h - decides when a code object's names need not be read. Compiles on both sides.
 *
 * The names are cold memory that only the walker reads, and most of a walk's cost. A code object's
 * header holds their addresses, but CPython hands the memory of freed code, names included,
 * straight to the next. So a header vouches for the names only after they have stayed the same for
 * a while, only for a while, and never in a process that was once seen to reuse one.
 */
#ifndef LOCKSTEP_BPF_PYTHON_TRUST_H
#define LOCKSTEP_BPF_PYTHON_TRUST_H

#include "bpf/python_records.h"

#define PYTHON_TICK_BITS 30 /* a tick is 1.07 s */
#define PYTHON_PROBATION_TICKS 4
#define PYTHON_TRUSTED_TICKS 4

/* It depends on the id too, so that a slot that two CPUs wrote at once fits no header. */
PYTHON_INLINE __u32 python_known__seal(__u64 id, __u64 header)
{
	return (id ^ header) >> 32;
}

/* The id of the code with this hash of its header, or 0 if its names must be read. */
PYTHON_INLINE __u64 python_known__recall(const struct python_known *known, __u64 header, __u16 tick)
{
	__u64 id = *(const volatile __u64 *)&known->id;

	if (known->seal != python_known__seal(id, header) ||
	    (__u16)(known->read_tick - known->first_tick) < PYTHON_PROBATION_TICKS ||
	    (__u16)(tick - known->read_tick) >= PYTHON_TRUSTED_TICKS)
		return 0;
	return id;
}

/* Whether this header once stood for other names. */
PYTHON_INLINE int python_known__is_refuted(const struct python_known *known, __u64 header, __u64 id)
{
	return known->id && known->id != id && known->seal == python_known__seal(known->id, header);
}

/* Notes that the names were read. Unless `may_trust`, the probation starts anew. */
PYTHON_INLINE void python_known__note(struct python_known *known, __u64 header, __u64 id,
				      __u16 tick, int may_trust)
{
	if (known->id != id || !may_trust)
		known->first_tick = tick;
	known->read_tick = tick;
	known->seal = python_known__seal(id, header);
	known->id = id;
}

#endif
