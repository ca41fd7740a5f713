#include "common/gauges.h"

#include <string.h>

#define GAUGE_NAME(id, name) [GAUGE_##id] = (name),
static const char *const names[] = { GAUGES(GAUGE_NAME) };

const char *gauge__name(enum gauge gauge)
{
	return names[gauge];
}

enum gauge gauge__find(const char *name)
{
	enum gauge gauge = 0;

	while (gauge < GAUGE_COUNT && strcmp(names[gauge], name) != 0)
		gauge++;
	return gauge;
}
