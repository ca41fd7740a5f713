/* routes.h - /api/v1/profile and /api/v1/diff, with the tables that the CLI shares. */
#ifndef LOCKSTEP_PROFILE_ROUTES_H
#define LOCKSTEP_PROFILE_ROUTES_H

#include "collector/analysis/profile.h"
#include "collector/api/api.h"

enum profile_format {
	FORMAT_UNSET = -1, /* text */
	FORMAT_TEXT,
	FORMAT_COLLAPSED,
	FORMAT_SVG,
	FORMAT_KERNELS, /* from here on, not for a diff */
	FORMAT_KERNELS_JSON,
	FORMAT_PPROF, /* from here on, binary */
	FORMAT_PSTATS,
};

struct profile_query {
	struct profile_filter filter;
	struct profile_filter versus; /* a diff's second side; what is unset is as in `filter` */
	struct stack_view view;
	int type, format, grain;
	const char *limit;
};

#define PROFILE_QUERY_INIT                                                                         \
	{                                                                                          \
		.filter.rank = -1, .versus.rank = -1, .format = FORMAT_UNSET                       \
	}

/* Each is for a struct profile_query: what both routes take, and what each adds. */
extern const struct option_row profile_query_rows[], profile_format_rows[], diff_rows[];

int api__profile(struct api_call *call);
int api__diff(struct api_call *call);

/* Completes the second side from the first. Returns whether the second side was named at all. */
bool profile_query__complete(struct profile_query *query);
/*
 * Finds the filter's job, and refuses a filter that names what that lacks. *out starts as zeros;
 * clear it whatever this returns.
 */
int api__check_filter(struct api_call *call, const struct profile_filter *filter,
		      struct store_job *out);

/* profile__load(), after that check. *out starts as zeros. */
int api__load_profile(struct api_call *call, struct catalog *catalog, enum profile_type type,
		      const struct profile_filter *filter, struct profile *out);
int api__note_profile_losses(struct api_call *call, const struct profile_filter *filter);

/* Refuses a rank that the job does not have, and says which it has. A negative one passes. */
int api__check_rank(struct api_call *call, const struct store_job *job, int64_t rank);

#endif
