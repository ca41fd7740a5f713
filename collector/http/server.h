/*
 * server.h - serves the API over HTTP, on threads of its own, so that no client can hold up
 * ingestion. The process must ignore SIGPIPE.
 */
#ifndef LOCKSTEP_SERVER_H
#define LOCKSTEP_SERVER_H

#include "collector/api/api.h"

struct server;

struct server_options {
	const char *listen;
	const char *tokens_file;             /* required unless `listen` is loopback */
	const char *tls_cert, *tls_key;      /* PEM files; both or neither */
	uint64_t request_timeout_ns;         /* for a whole request to arrive */
	const struct api_services *services; /* must outlive the server */
	const struct api_route *(*route)(struct api_call *call,
					 const char *method); /* api__route */
};

/* Returns 0, or -errno after logging the cause: -EINVAL for wrong options. */
int server__start(const struct server_options *options, struct server **out);
void server__free(struct server *server); /* accepts NULL; waits for running handlers */

const char *server__url(const struct server *server);
/* Hangs up on clients whose request is overdue. Call it about once a second. */
void server__tick(struct server *server);

#endif
