/*
 * pods.h - this node's pods, as the table of processes asks for them. They are saved in the data
 * folder, so that an agent that starts while the API is down still knows them. Main thread only.
 */
#ifndef LOCKSTEP_PODS_H
#define LOCKSTEP_PODS_H

#include "agent/loop.h"
#include "agent/pods/cluster.h"

struct pods;

/* `readmitted`: a pod no longer opts out, so processes that were excluded must be looked for. */
typedef void (*pods_listener)(void *context, bool readmitted);

/*
 * Waits a few seconds at most for the first list. Leaves *out alone without --kubernetes. Returns
 * 0, or -errno after logging the cause.
 */
int pods__new(const struct cluster_options *options, const char *data_dir, struct loop *loop,
	      struct pods **out);
void pods__free(struct pods *pods); /* accepts NULL */

void pods__listen(struct pods *pods, pods_listener listener, void *context); /* there is one */
/* The pod's summary (pod.h), or NULL. Take a reference to keep it past this turn. */
json_t *pods__find(const struct pods *pods, const char *uid);
size_t pods__count(const struct pods *pods);
bool pods__is_connected(const struct pods *pods);

#endif
