/*
 * epilogue.h - derives a rule for code without CFI, by following it to a return and noting what it
 * does to the stack on the way. That says where the return address is, however many stale ones lie
 * around it, and where the caller's registers are.
 */
#ifndef LOCKSTEP_EPILOGUE_H
#define LOCKSTEP_EPILOGUE_H

#include "agent/stacks/code.h"
#include "agent/stacks/rule.h"

/*
 * The rule's kind is RULE_NONE if no return was found. The outcome is the same from pc up to the
 * returned address. Code that runs into function_end has called something that never returns.
 */
uint64_t epilogue__derive(struct code *code, uint64_t pc, uint64_t function_end, struct rule *rule);

#endif
