/* query.h - turns parsed options back into the parameters of a route that uses the same tables. */
#ifndef LOCKSTEP_QUERY_H
#define LOCKSTEP_QUERY_H

#include "collector/client/client.h"

#define QUERY_MAX_PARAMETERS 32

/* All zeros is an empty one. It points to the strings that it is given. */
struct query {
	struct api_parameter parameters[QUERY_MAX_PARAMETERS + 1];
	char numbers[QUERY_MAX_PARAMETERS][32];
	size_t count;
};

/* -o and --output, for a const char *. */
extern const struct option_row query_output_rows[];

void query__add(struct query *query, const char *name, const char *value);
/*
 * Adds each field that is set. Unset are a false flag, a NULL string, a time, duration or size of
 * 0, an integer under its minimum and a negative choice. Lists are not sent.
 */
void query__add_fields(struct query *query, const struct option_row *rows, const void *fields);
/* Opens a client and saves the route's reply as client__save() does. Returns the exit status. */
int query__save(const struct query *query, const struct client_options *options, const char *route,
		const char *path);

bool query__path_ends_with(const char *path, const char *suffix); /* false for a NULL path */

#endif
