#include "common/durations.h"

#include <errno.h>
#include <string.h>

#include "common/macros.h"

#define STEP_BITS 4
#define STEPS (1 << STEP_BITS)

uint32_t durations__bucket(uint64_t duration_ns)
{
	uint32_t shift;

	if (duration_ns < STEPS)
		return duration_ns;
	shift = 63 - __builtin_clzll(duration_ns) - STEP_BITS;
	return MIN(shift * STEPS + (uint32_t)(duration_ns >> shift), DURATION_BUCKETS - 1);
}

uint64_t durations__floor_ns(uint32_t number)
{
	return number < STEPS ? number : (uint64_t)(STEPS + number % STEPS) << (number / STEPS - 1);
}

int durations__add(struct durations *durations, uint32_t number, uint64_t count)
{
	size_t low = 0, high = durations->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (durations->items[middle].number < number)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == durations->count || durations->items[low].number != number) {
		if (vector__push(durations, (struct duration_bucket){ 0 }))
			return -ENOMEM;
		memmove(durations->items + low + 1, durations->items + low,
			(durations->count - 1 - low) * sizeof(*durations->items));
		durations->items[low] = (struct duration_bucket){ .number = number };
	}
	durations->items[low].count += count;
	return 0;
}

double durations__quantile_ns(const struct durations *durations, double quantile)
{
	double total = 0, passed = 0;

	vector__each(bucket, durations)
		total += (double)bucket->count;
	vector__each(bucket, durations) {
		passed += (double)bucket->count;
		if (passed >= quantile * total)
			return ((double)durations__floor_ns(bucket->number) +
				(double)(durations__floor_ns(bucket->number + 1) - 1)) /
			       2;
	}
	return 0;
}
