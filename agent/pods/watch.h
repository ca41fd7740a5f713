/*
 * watch.h - keeps a table of this node's pods up to date, on a thread of its own. A table is a JSON
 * object from pod__uid() to pod__summarise().
 */
#ifndef LOCKSTEP_POD_WATCH_H
#define LOCKSTEP_POD_WATCH_H

#include "agent/pods/cluster.h"

struct watch;

/* Returns 0, or -errno after logging the cause. It does not wait for the server. */
int watch__start(const struct cluster_options *options, struct watch **out);
void watch__free(struct watch *watch); /* accepts NULL */

/* Readable when there is a new table, and when a request has failed. */
int watch__fd(const struct watch *watch);
/* The latest table, which the caller then owns, or NULL if there is no new one. */
json_t *watch__take(struct watch *watch);
/* Whether the last request worked. Safe on any thread. */
bool watch__is_connected(const struct watch *watch);

#endif
