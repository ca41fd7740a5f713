/* request_flags.h - a flag for each field of a request (docs/reference/requests.md). */
#ifndef LOCKSTEP_REQUEST_FLAGS_H
#define LOCKSTEP_REQUEST_FLAGS_H

#include <jansson.h>

#include "common/options.h"

#define REQUEST_FLAGS_MAX 24

/* The fields of one table below. All zeros is an empty one. */
struct request_flags {
	union {
		const char *text;
		bool given;
		struct option_list list;
	} values[REQUEST_FLAGS_MAX];
};

extern const struct option_row target_flag_rows[], timing_flag_rows[], content_flag_rows[];

/* Sets a field for each flag that was given. Returns 0, or EXIT_USAGE after logging the cause. */
int request_flags__apply(const struct request_flags *flags, const struct option_row *rows,
			 json_t *request);
void request_flags__clear(struct request_flags *flags, const struct option_row *rows);

#endif
