#include "collector/views/stream.h"

#include <errno.h>
#include <math.h>

#define FLAGS (JSON_COMPACT | JSON_ENCODE_ANY)

int stream__open(FILE *out, json_t *head)
{
	if (!head)
		return -ENOMEM;
	fputc('{', out);
	json_dumpf(head, out, FLAGS | JSON_EMBED);
	json_decref(head);
	return 0;
}

int stream__value(FILE *out, size_t index, json_t *value)
{
	if (!value)
		return -ENOMEM;
	if (index)
		fputc(',', out);
	json_dumpf(value, out, FLAGS | JSON_REAL_PRECISION(7));
	json_decref(value);
	return 0;
}

void stream__integer(FILE *out, size_t index, int64_t value)
{
	uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
	char text[24], *end = text + sizeof(text), *at = end;

	do
		*--at = (char)('0' + rest % 10);
	while (rest /= 10);
	if (value < 0)
		*--at = '-';
	if (index)
		*--at = ',';
	while (at < end)
		putc_unlocked(*at++, out);
}

json_t *stream__real(double value)
{
	return isfinite(value) ? json_real(value) : json_null();
}
