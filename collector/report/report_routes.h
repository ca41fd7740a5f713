/* report_routes.h - the report's route, with the table that the CLI shares. */
#ifndef LOCKSTEP_REPORT_ROUTES_H
#define LOCKSTEP_REPORT_ROUTES_H

#include "collector/api/api.h"

struct report_query {
	const char *job;
	const char *capture;
	uint64_t from_ns, to_ns;
	int64_t top;
	int format;
	bool always_on;
};

/* For a zeroed struct report_query. */
extern const struct option_row report_query_rows[];

int api__report(struct api_call *call);

#endif
