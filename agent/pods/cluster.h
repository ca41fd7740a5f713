/* cluster.h - asks the Kubernetes API for this node's pods. One thread, but for the stop. */
#ifndef LOCKSTEP_CLUSTER_H
#define LOCKSTEP_CLUSTER_H

#include <jansson.h>
#include <stdbool.h>

#include "common/options.h"

struct cluster_options {
	bool enabled;
	const char *url;         /* NULL for the one that every pod is given */
	const char *credentials; /* a folder with `token` and `ca.crt` */
	const char *node;
};

/* --kubernetes and the two options beside it, for a struct cluster_options. */
extern const struct option_row cluster_option_rows[];

/* `document` is lent. A result other than 0 ends the request, which then returns it. */
typedef int (*document_handler)(void *context, json_t *document);

struct cluster;

/* Sends nothing yet. Returns 0, or -errno after logging the cause. */
int cluster__new(const struct cluster_options *options, struct cluster **out);
void cluster__free(struct cluster *cluster); /* accepts NULL */

/*
 * Lists the pods, with a NULL version, or else watches them from that version until the server
 * ends the watch. Returns 0, -ESTALE if the version has expired, -ECANCELED after a stop, or
 * another -errno after a warning.
 */
int cluster__request(struct cluster *cluster, const char *version, document_handler handle,
		     void *context);
/* Returns false, at once, after a stop. */
bool cluster__pause(struct cluster *cluster, int ms);
void cluster__stop(struct cluster *cluster); /* from any thread */

#endif
