/*
 * merger.h - adds profile windows of one job from one agent up into one. Every total is kept, for
 * each process, thread and stack. Of vitals it keeps how each process ended and its throttling.
 */
#ifndef LOCKSTEP_MERGER_H
#define LOCKSTEP_MERGER_H

#include <stdbool.h>

#include "common/wire.pb-c.h"

struct merger;

/* Waits have half of a profile's stacks, and most queries do not want them. */
enum merger_part {
	MERGER_MAIN = 1,
	MERGER_WAITS = 2, /* the totals of time off the CPU */
	MERGER_ALL = MERGER_MAIN | MERGER_WAITS,
};

struct merger *merger__new(enum merger_part part); /* or NULL */
void merger__free(struct merger *merger);          /* accepts NULL */

/* The batch has a profile, and has passed message__decode(). Returns 0 or -ENOMEM. */
int merger__add(struct merger *merger, const Wire__Batch *batch);
/* About the size of the sum as a message, before compression. */
size_t merger__bytes(const struct merger *merger);
bool merger__is_empty(const struct merger *merger); /* nothing was of its part */
/* The sum of a merger that is not empty, which lives until the merger changes. NULL without memory.
 */
Wire__Batch *merger__sum(struct merger *merger);

#endif
