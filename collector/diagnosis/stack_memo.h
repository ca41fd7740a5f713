/* stack_memo.h - works out the traits and the path of each of a message's stacks once. */
#ifndef LOCKSTEP_DIAGNOSIS_STACK_MEMO_H
#define LOCKSTEP_DIAGNOSIS_STACK_MEMO_H

#include "collector/diagnosis/codebook.h"

struct stack_memo {
	const Wire__Batch *batch;
	uint32_t *frame_traits, *stack_traits, *frame_lines;
};

int stack_memo__init(struct stack_memo *memo, const Wire__Batch *batch); /* 0 or -ENOMEM */
void stack_memo__clear(struct stack_memo *memo);

uint32_t stack_memo__traits(struct stack_memo *memo, uint32_t stack);
/* The path's number, or -ENOMEM. */
int stack_memo__path(struct stack_memo *memo, struct codebook *book, uint32_t stack,
		     enum activity activity);

#endif
