/* expression.h - evaluates the DWARF expressions that CFI may hold, in bounded time. */
#ifndef LOCKSTEP_EXPRESSION_H
#define LOCKSTEP_EXPRESSION_H

#include "agent/stacks/rule.h"

/* Gives the value of the expression's target. False if it is invalid or reads what we lack. */
bool expression__evaluate(const struct expression *expression, const struct unwind_input *input,
			  const struct registers *registers, uint64_t cfa, uint64_t *out);

#endif
