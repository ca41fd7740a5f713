#include "collector/export/bytes.h"

#include <errno.h>
#include <stdlib.h>

bool bytes__grow(struct bytes *bytes, size_t more)
{
	size_t capacity = 2 * (bytes->count + more) + 1;
	char *data = realloc(bytes->data, capacity);

	if (!data) {
		bytes->failed = true;
		return false;
	}
	bytes->data = data;
	bytes->capacity = capacity;
	return true;
}

void bytes__clear(struct bytes *bytes)
{
	free(bytes->data);
	*bytes = (struct bytes){ 0 };
}

int bytes__flush(struct bytes *bytes, FILE *out)
{
	size_t count = bytes->count;

	bytes->count = 0;
	if (bytes->failed)
		return -ENOMEM;
	return !count || fwrite(bytes->data, 1, count, out) == count ? 0 : -EPIPE;
}

void bytes__decimal(struct bytes *bytes, uint64_t value)
{
	char digits[20];
	size_t at = sizeof(digits);

	do
		digits[--at] = (char)('0' + value % 10);
	while (value /= 10);
	bytes__add(bytes, digits + at, sizeof(digits) - at);
}
