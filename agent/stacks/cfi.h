/* cfi.h - has libdw interpret one function's CFI. */
#ifndef LOCKSTEP_CFI_H
#define LOCKSTEP_CFI_H

#include "agent/stacks/eh_frame.h"
#include "agent/stacks/rule.h"

/*
 * Gives the rule at an address, which the caller releases, and a range around the address in which
 * it holds. 0, -EBADMSG or -ENOMEM.
 */
int cfi__rule(const struct excerpt *excerpt, uint64_t address, struct rule *rule,
	      struct range *row);

#endif
