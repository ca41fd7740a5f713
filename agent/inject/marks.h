/* marks.h - what the rest of the library needs of actions, beyond lockstep.h. Any thread. */
#ifndef LOCKSTEP_INJECT_MARKS_H
#define LOCKSTEP_INJECT_MARKS_H

#include "agent/inject/lockstep.h"

/*
 * Actions with no handle: each thread has a stack of them for every address that `stack` may be.
 * Both return the depth of the action, from 0. Popping an empty stack returns -1.
 */
int marks__push(const void *stack, const char *name);
int marks__pop(const void *stack);

#endif
