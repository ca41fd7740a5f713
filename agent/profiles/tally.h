/* tally.h - a count for each kind of loss. All zeros is an empty one. */
#ifndef LOCKSTEP_TALLY_H
#define LOCKSTEP_TALLY_H

#include <stdbool.h>
#include <stdint.h>

#include "common/losses.h"

/* A count that the source could not take. */
#define LOSS_UNKNOWN UINT64_MAX

struct tally {
	uint64_t counts[LOSS_COUNT];
	bool unknown[LOSS_COUNT];
};

void tally__add(struct tally *tally, enum loss loss, uint64_t count);
void tally__merge(struct tally *into, const struct tally *from);
bool tally__is_empty(const struct tally *tally);

#endif
