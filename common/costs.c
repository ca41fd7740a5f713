#include "common/costs.h"

#include <string.h>

#define COST_NAME(id, name) name,

static const char *const names[] = { COST_SOURCES(COST_NAME) "other" };

const char *cost_source__name(enum cost_source source)
{
	return names[source];
}

enum cost_source cost_source__find(const char *name)
{
	enum cost_source source = 0;

	while (source < COST_SOURCE_COUNT && strcmp(names[source], name) != 0)
		source++;
	return source;
}
