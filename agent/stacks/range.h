/* range.h - a half-open range of addresses. */
#ifndef LOCKSTEP_RANGE_H
#define LOCKSTEP_RANGE_H

#include <stdbool.h>
#include <stdint.h>

#include "common/macros.h"

struct range {
	uint64_t start, end;
};

#define RANGE_ALL ((struct range){ 0, UINT64_MAX })

static inline bool range__has(struct range range, uint64_t address)
{
	return address >= range.start && address < range.end;
}

static inline struct range range__intersect(struct range a, struct range b)
{
	return (struct range){ MAX(a.start, b.start), MIN(a.end, b.end) };
}

/* In `count` items that ascend by a member: the index of the first whose member is above `key`. */
#define FIRST_ABOVE(items, count, member, key)                                                     \
	({                                                                                         \
		size_t low_ = 0, high_ = (count);                                                  \
		while (low_ < high_) {                                                             \
			size_t middle_ = (low_ + high_) / 2;                                       \
			if ((items)[middle_].member <= (key))                                      \
				low_ = middle_ + 1;                                                \
			else                                                                       \
				high_ = middle_;                                                   \
		}                                                                                  \
		low_;                                                                              \
	})

#endif
