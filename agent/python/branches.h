/* branches.h - where a function's machine code calls and jumps to. */
#ifndef LOCKSTEP_PYTHON_BRANCHES_H
#define LOCKSTEP_PYTHON_BRANCHES_H

#include "agent/stacks/object.h"

typedef void (*branch_visitor)(void *context, uint64_t target, bool is_call);

/* Visits each direct branch that leaves the function, as far as its code can be read. */
void branches__visit(struct object *object, const struct symbol *function, branch_visitor visit,
		     void *context);

#endif
