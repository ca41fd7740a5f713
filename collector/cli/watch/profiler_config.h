/* profiler_config.h - profiler_config.json, the file that `lockstep watch` watches. */
#ifndef LOCKSTEP_PROFILER_CONFIG_H
#define LOCKSTEP_PROFILER_CONFIG_H

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>

#include "collector/cli/complaints.h"

#define PROFILER_CONFIG_NAME "profiler_config.json"

enum export_type {
	EXPORT_TRACE,
	EXPORT_COLLAPSED, /* from here on, formats of a profile */
	EXPORT_SVG,
	EXPORT_PPROF,
	EXPORT_PSTATS,
	EXPORT_COUNT,
};

struct profiler_config {
	json_t *request;         /* a capture's length and content, with no target */
	char prof_dir[PATH_MAX]; /* as written */
	bool analyse;
	bool exports[EXPORT_COUNT];
};

/* A file with every key at its default. */
extern const char profiler_config_template[];

/* Returns 0, and the caller releases out->request; or -errno after telling `complaints` why. */
int profiler_config__parse(const char *text, const struct complaints *complaints,
			   struct profiler_config *out);

#endif
