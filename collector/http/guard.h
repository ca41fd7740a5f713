/* guard.h - decides from its headers whether a request may go on. Any thread. */
#ifndef LOCKSTEP_GUARD_H
#define LOCKSTEP_GUARD_H

#include "collector/api/api.h"
#include "collector/http/tokens.h"

/* NULL for a header that was not sent. */
struct guard_headers {
	const char *host, *origin, *fetch_site, *authorization, *content_type, *content_length;
};

/* Returns 0, or what api__fail() returned. Without `tokens`, local callers have every right. */
int guard__check(struct api_call *call, const struct api_route *route,
		 const struct guard_headers *headers, const struct tokens *tokens);
int guard__check_size(struct api_call *call, uint64_t body_bytes);

#endif
