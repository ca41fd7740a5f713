/* trace.h - writes a trace as `lockstep trace` does. Both log, and return an exit status. */
#ifndef LOCKSTEP_CLI_TRACE_H
#define LOCKSTEP_CLI_TRACE_H

#include "collector/client/client.h"
#include "collector/export/trace/routes.h"

int trace__save(struct client *client, const struct trace_query *fields, const char *path);
/* Prints each file's name. */
int trace__save_per_rank(struct client *client, const struct trace_query *fields, const char *path);

#endif
