/* kineto_config.h - Kineto's on-demand configuration, KEY=value, as a capture request. */
#ifndef LOCKSTEP_KINETO_CONFIG_H
#define LOCKSTEP_KINETO_CONFIG_H

#include <jansson.h>

#include "collector/cli/complaints.h"

struct kineto_config {
	json_t *request; /* a capture's start, length and content, with no target */
	json_t *timed;   /* if that counts steps, the same for a job that has none; else NULL */
	char *log_file;  /* ACTIVITIES_LOG_FILE or NULL; it never goes into a request */
};

/* Both return 0, or -errno after saying why. Clear *out either way. */
int kineto_config__parse(char *text, uint64_t now_unix_ns, const struct complaints *complaints,
			 struct kineto_config *out);
int kineto_config__read(const char *path, struct kineto_config *out);
void kineto_config__clear(struct kineto_config *config); /* accepts all zeros */

/*
 * Adds the file's fields to a request from the command line, which wins: a start or a length
 * there replaces the file's. Returns 0 or -ENOMEM.
 */
int kineto_config__merge(const json_t *from_file, json_t *request);

#endif
