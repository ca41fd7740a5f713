#include "common/vector.h"

#include <errno.h>
#include <string.h>

int vector__grow(void *items_address, size_t *capacity, size_t count, size_t item_bytes)
{
	size_t wanted = *capacity ? *capacity * 2 : 8;
	void *items;

	if (count < *capacity)
		return 0;
	memcpy(&items, items_address, sizeof(items));
	items = reallocarray(items, wanted, item_bytes);
	if (!items)
		return -ENOMEM;
	memcpy(items_address, &items, sizeof(items));
	*capacity = wanted;
	return 0;
}
