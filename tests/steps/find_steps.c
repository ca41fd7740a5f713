/*
 * find_steps.c - `find_steps launches|collectives` reads lines of "TIME_NS SYMBOL", and prints
 * "CALLS START_NS END_NS" for each step.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/steps/period.h"

int main(int argc, char **argv)
{
	bool launches = argc > 1 && !strcmp(argv[1], "launches");
	struct period *period =
		period__new(launches ? &period_rules_for_launches : &period_rules_for_collectives);
	char line[64], *rest;

	if (!period)
		return 1;
	while (fgets(line, sizeof(line), stdin)) {
		struct period_call call = { .time_ns = strtoull(line, &rest, 10), .sequence = -1 };
		struct period_step step;

		call.symbol = strtoul(rest, NULL, 10);
		if (period__add(period, &call, &step))
			printf("%u %" PRIu64 " %" PRIu64 "\n", period__length(period),
			       step.start_ns, step.end_ns);
	}
	period__free(period);
	return 0;
}
