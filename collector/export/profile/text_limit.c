#include <errno.h>
#include <math.h>
#include <string.h>

#include "collector/export/profile/text.h"
#include "common/macros.h"
#include "common/units.h"

/* Keeps 0.07 of 100 rows at 7, although the product is a little more. */
#define ROUNDING_SLACK 1e-9

int text_limit__parse(const char *text, struct text_limit *out)
{
	double fraction;
	int64_t rows;
	char *end;

	if (!units__parse_integer(text, &rows)) {
		if (rows <= 0)
			return -EINVAL;
		*out = (struct text_limit){ .rows = (size_t)rows };
		return 0;
	}
	fraction = strtod(text, &end);
	if (!strcmp(end, "%"))
		fraction /= 100;
	else if (*end)
		return -EINVAL;
	if (!(fraction > 0 && fraction <= 1))
		return -EINVAL;
	*out = (struct text_limit){ .fraction = fraction };
	return 0;
}

size_t text_limit__apply(struct text_limit limit, size_t rows)
{
	if (limit.rows)
		return MIN(limit.rows, rows);
	return (size_t)ceil(limit.fraction * (double)rows * (1 - ROUNDING_SLACK));
}
