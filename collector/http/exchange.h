/* exchange.h - one HTTP request and its reply, on its connection's thread. */
#ifndef LOCKSTEP_EXCHANGE_H
#define LOCKSTEP_EXCHANGE_H

#include <microhttpd.h>

#include "collector/api/api.h"

struct exchange {
	struct MHD_Connection *connection;
	struct api_request request;
	struct api_call call;
	const struct api_route *route;
	VECTOR(struct api_parameter) parameters;
	char *body;
};

/* `path` must outlive the exchange. NULL for lack of memory. */
struct exchange *exchange__new(struct MHD_Connection *connection, const char *path,
			       const struct api_services *services);
void exchange__free(struct exchange *exchange); /* accepts NULL */

/* Fails the call if the body grows too large, and from then on drops the data. */
void exchange__add_body(struct exchange *exchange, const char *data, size_t bytes);
/*
 * Runs the route's handler. Its output goes to a nameless file in the data directory, so a reply
 * of any size takes no memory, and a slow reader holds no transaction open.
 */
void exchange__run(struct exchange *exchange);
/* Queues the handler's output, or the call's error. */
enum MHD_Result exchange__reply(struct exchange *exchange);

#endif
