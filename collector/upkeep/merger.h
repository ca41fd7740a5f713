/*
 * merger.h - adds profile windows of one job from one agent up into one. Every total is kept, for
 * each process, thread and stack. Of vitals it keeps how each process ended and its throttling.
 */
#ifndef LOCKSTEP_MERGER_H
#define LOCKSTEP_MERGER_H

#include "common/wire.pb-c.h"

struct merger;

struct merger *merger__new(void);         /* or NULL */
void merger__free(struct merger *merger); /* accepts NULL */

/* The batch has a profile, and has passed message__decode(). Returns 0 or -ENOMEM. */
int merger__add(struct merger *merger, const Wire__Batch *batch);
/* About the size of the sum as a message, before compression. */
size_t merger__bytes(const struct merger *merger);
/* The sum of at least one batch, which lives until the merger changes. NULL without memory. */
Wire__Batch *merger__sum(struct merger *merger);

#endif
