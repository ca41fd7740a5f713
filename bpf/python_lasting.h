/*
 * python_lasting.h - remembers the ids of code objects that have stayed the same for long. Compiles
 * on both sides.
 *
 * Reading a code's name, file and line table misses the CPU's caches each time, and is most of a
 * walk's cost. Code that comes and goes never qualifies, so it is read in every walk.
 */
#ifndef LOCKSTEP_PYTHON_LASTING_H
#define LOCKSTEP_PYTHON_LASTING_H

#include "bpf/python_records.h"

/* A code is lasting once this many readings in a row, over this long, have given the same id. */
#define PYTHON_LASTING_READINGS 32
#define PYTHON_LASTING_AGE_NS 5000000000ULL
/* How long a reading of a lasting code holds. Well below the age at which the agent drops a code.
 */
#define PYTHON_LASTING_TRUST_NS 250000000ULL

/* CPUs share these with no lock: work on a copy, which the seal shows to be of one piece. */
struct python_lasting {
	__u64 seal, id;
	__u64 first_ns, last_ns; /* of the readings */
	__u64 readings;
};

/* `outline` is a hash of the process, the code's address and the code object's own fields. */
static inline __u64 python_lasting__seal(const struct python_lasting *code, __u64 outline)
{
	return outline ^ code->id ^ code->first_ns;
}

/* Returns the id, or 0 if the contents must be read. */
static inline __u64 python_lasting__id(const struct python_lasting *code, __u64 outline,
				       __u64 now_ns)
{
	if (code->seal != python_lasting__seal(code, outline) ||
	    code->readings < PYTHON_LASTING_READINGS ||
	    code->last_ns < code->first_ns + PYTHON_LASTING_AGE_NS ||
	    now_ns >= code->last_ns + PYTHON_LASTING_TRUST_NS)
		return 0;
	return code->id;
}

/* Takes in what a reading of the contents gave. */
static inline void python_lasting__note(struct python_lasting *code, __u64 outline, __u64 id,
					__u64 now_ns)
{
	if (code->seal != python_lasting__seal(code, outline) || code->id != id) {
		code->id = id;
		code->first_ns = now_ns;
		code->readings = 0;
		code->seal = python_lasting__seal(code, outline);
	}
	code->last_ns = now_ns;
	code->readings++;
}

#endif
