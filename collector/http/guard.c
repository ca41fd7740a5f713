#include "collector/http/guard.h"

#include <string.h>

#include "common/listener.h"

#define BEARER "Bearer "
#define JSON_TYPE "application/json"

static int check_token(struct api_call *call, enum api_right needed, const char *authorization,
		       const struct tokens *tokens)
{
	unsigned int rights;

	if (needed == API_RIGHT_NONE)
		return 0;
	if (!authorization || strncasecmp(authorization, BEARER, strlen(BEARER)) != 0)
		return api__fail(
			call, API_UNAUTHORIZED,
			"this collector needs a token; give --token-file or set LOCKSTEP_TOKEN, "
			"or send 'Authorization: Bearer TOKEN'");
	rights = tokens__rights(tokens, authorization + strlen(BEARER));
	if (!rights)
		return api__fail(call, API_UNAUTHORIZED,
				 "the token is not in the collector's --tokens file");
	if (!(rights & needed))
		return api__fail(call, API_FORBIDDEN, "this needs a token with the right to %s",
				 needed == API_RIGHT_READ ? "read" : "capture");
	return 0;
}

/* A page can point its own name at 127.0.0.1, but its requests still carry that name. */
static int check_host(struct api_call *call, const char *host)
{
	if (!host || listener__is_loopback(host))
		return 0;
	return api__fail(
		call, API_FORBIDDEN,
		"without --tokens, the collector answers only to localhost, not to '%.100s'", host);
}

/* The browser's own word comes first, because a proxy may have rewritten Host. */
static bool is_cross_site(const struct guard_headers *headers)
{
	const char *origin_host = headers->origin ? strstr(headers->origin, "://") : NULL;

	if (headers->fetch_site)
		return strcmp(headers->fetch_site, "same-origin") != 0;
	if (!headers->origin)
		return false;
	return !origin_host || !headers->host || strcasecmp(origin_host + 3, headers->host) != 0;
}

/* A browser asks first before it sends JSON to another site, and we never say yes. */
static int check_change(struct api_call *call, const struct guard_headers *headers)
{
	const char *type = headers->content_type ?: "";

	if (is_cross_site(headers))
		return api__fail(call, API_FORBIDDEN,
				 "a page of another site may not change anything");
	if (strcspn(type, "; ") != strlen(JSON_TYPE) ||
	    strncasecmp(type, JSON_TYPE, strlen(JSON_TYPE)) != 0)
		return api__fail(call, API_WRONG_TYPE, "send 'Content-Type: " JSON_TYPE "'");
	return 0;
}

int guard__check_size(struct api_call *call, uint64_t body_bytes)
{
	if (body_bytes <= API_MAX_BODY_BYTES)
		return 0;
	return api__fail(call, API_TOO_LARGE, "a request's body may have at most %d bytes",
			 API_MAX_BODY_BYTES);
}

int guard__check(struct api_call *call, const struct api_route *route,
		 const struct guard_headers *headers, const struct tokens *tokens)
{
	int err = tokens ? check_token(call, route->right, headers->authorization, tokens)
			 : check_host(call, headers->host);

	if (!err && strcmp(route->method, "GET") != 0)
		err = check_change(call, headers);
	return err ?: guard__check_size(call, strtoull(headers->content_length ?: "0", NULL, 10));
}
