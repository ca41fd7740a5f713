/* walk.h - one walk up a stack, as the exact steps in unwind.c and those in guess.c share it. */
#ifndef LOCKSTEP_WALK_H
#define LOCKSTEP_WALK_H

#include "agent/stacks/calls.h"
#include "agent/stacks/internal.h"

/* One frame. */
struct cursor {
	struct registers registers;
	bool interrupted; /* its pc is the next instruction, not a return address */
	bool scanned;
	/* Set by walk__locate(); either may be NULL. */
	const struct mapping *mapping;
	const struct site *site;
};

struct walk {
	struct address_space *space;
	const struct unwind_input *input;
	size_t trial_steps; /* left for trying out guesses */
	struct code code;
};

enum step {
	STEP_CALLER,
	STEP_ROOT,
	STEP_CUT,  /* the caller lies beyond the copy of the stack */
	STEP_LOST, /* there is no rule, or it leads nowhere */
};

/* An address within the instruction that the frame is at. */
static inline uint64_t cursor__address(const struct cursor *cursor)
{
	return cursor->registers.values[DWARF_PC] - !cursor->interrupted;
}

/* Finds the mapping and the site of a cursor's pc. False if no code is mapped there. */
bool walk__locate(struct walk *walk, struct cursor *cursor);
/* Applies a rule to a frame with a given CFA. Only STEP_CALLER leaves *caller located. */
enum step walk__step_from(struct walk *walk, const struct rule *rule, uint64_t cfa,
			  const struct cursor *frame, struct cursor *caller);
enum step walk__step(struct walk *walk, const struct rule *rule, const struct cursor *frame,
		     struct cursor *caller);
/* The step by CFI. */
enum step walk__step_exactly(struct walk *walk, const struct cursor *frame, struct cursor *caller);
/* The step for a frame that CFI does not get past. */
enum step walk__guess(struct walk *walk, const struct cursor *frame, struct cursor *caller);

#endif
