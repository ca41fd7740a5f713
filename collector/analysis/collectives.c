#include "collector/analysis/collectives.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/macros.h"

const struct collective_detail *collective_details__get(struct table *details, const char *text)
{
	size_t known = details->values.count;
	struct collective_detail *detail;

	details->value_bytes = sizeof(*detail);
	detail = table__get(details, text, strlen(text));
	if (detail && details->values.count > known)
		*detail = collective_detail__read(text);
	return detail;
}

int collective_sums__add(struct table *sums, struct table *details, const Wire__Batch *batch,
			 const Wire__Total *total)
{
	const struct collective_detail *detail =
		collective_details__get(details, batch->strings[total->detail]);
	char operation[COLLECTIVE_WORD_BYTES], key[COLLECTIVE_DETAIL_BYTES];
	struct collective_volume volume;
	struct collective_sum *sum;

	if (!detail)
		return -ENOMEM;
	collective__set_word(operation, batch->strings[total->name], SIZE_MAX);
	snprintf(key, sizeof(key), "%s %s %s %u", operation, detail->backend, detail->communicator,
		 detail->size);
	sum = table__get(sums, key, strlen(key));
	if (!sum)
		return -ENOMEM;
	memcpy(sum->operation, operation, strlen(operation) + 1);
	sum->detail = *detail;
	if (total->kind == WIRE__KIND__KIND_COLLECTIVE) {
		sum->calls += total->weight;
		sum->bytes += (double)total->bytes * total->weight / (double)MAX(total->count, 1);
		return 0;
	}
	volume = collective__volume(operation, detail->size, (double)total->bytes);
	sum->kernels += (double)total->count;
	sum->time_ns += (double)total->seen_ns;
	sum->moved_bytes += volume.bytes;
	sum->bus_bytes += volume.bus_bytes;
	return 0;
}

static int compare_sums(const void *left, const void *right)
{
	const struct collective_sum *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->time_ns, a->time_ns)
		       ?: COMPARE(b->bytes, a->bytes) ?: strcmp(table__key(a), table__key(b));
}

void collective_sums__sort(struct table *sums)
{
	table__sort(sums, compare_sums);
}
