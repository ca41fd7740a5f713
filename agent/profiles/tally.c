#include "agent/profiles/tally.h"

void tally__add(struct tally *tally, enum loss loss, uint64_t count)
{
	if (count == LOSS_UNKNOWN)
		tally->unknown[loss] = true;
	else
		tally->counts[loss] += count;
}

void tally__merge(struct tally *into, const struct tally *from)
{
	for (int i = 0; i < LOSS_COUNT; i++) {
		into->counts[i] += from->counts[i];
		into->unknown[i] |= from->unknown[i];
	}
}

bool tally__is_empty(const struct tally *tally)
{
	for (int i = 0; i < LOSS_COUNT; i++)
		if (tally->counts[i] || tally->unknown[i])
			return false;
	return true;
}
