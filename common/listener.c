#include "common/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "common/units.h"

/* Returns what follows the host, or NULL if it is malformed. */
static const char *split_host(const char *address, char host[NI_MAXHOST])
{
	bool bracketed = *address == '[';
	const char *start = address + bracketed;
	size_t length = strcspn(start, bracketed ? "]" : ":");

	if (!length || length >= NI_MAXHOST || (bracketed && !start[length]))
		return NULL;
	snprintf(host, length + 1, "%s", start);
	return start + length + bracketed;
}

bool listener__is_loopback(const char *address)
{
	char host[NI_MAXHOST];
	struct in6_addr v6;
	struct in_addr v4;

	if (!split_host(address, host))
		return false;
	if (inet_pton(AF_INET, host, &v4) == 1)
		return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, host, &v6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&v6);
	return !strcasecmp(host, "localhost");
}

static void format_address(const struct addrinfo *place, char out[LISTENER_ADDRESS_BYTES])
{
	char host[INET6_ADDRSTRLEN + 16] = "", port[8] = "";
	bool v6 = place->ai_family == AF_INET6;

	getnameinfo(place->ai_addr, place->ai_addrlen, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(out, LISTENER_ADDRESS_BYTES, "%s%s%s:%s", v6 ? "[" : "", host, v6 ? "]" : "",
		 port);
}

static int resolve(const char *option, const char *address, struct addrinfo **out)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	char host[NI_MAXHOST];
	const char *rest = split_host(address, host);
	int64_t port;
	int result;

	if (!rest || *rest != ':' || units__parse_integer(rest + 1, &port) || port < 0 ||
	    port > UINT16_MAX) {
		log_error("%s takes HOST:PORT, such as 127.0.0.1:7465 or [::]:7465, not '%s'",
			  option, address);
		return -EINVAL;
	}
	result = getaddrinfo(host, rest + 1, &hints, out);
	if (result)
		log_error("cannot listen on %s: %s", address, gai_strerror(result));
	return result ? -EINVAL : 0;
}

static int listen_at(const char *option, struct addrinfo *place, char bound[LISTENER_ADDRESS_BYTES])
{
	int fd = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), on = 1,
	    err;

	if (fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) &&
	    !bind(fd, place->ai_addr, place->ai_addrlen) && !listen(fd, SOMAXCONN) &&
	    !getsockname(fd, place->ai_addr, &place->ai_addrlen)) {
		format_address(place, bound);
		return fd;
	}
	err = -errno;
	log_error("cannot listen on %s: %s; choose another address with %s, where port 0 "
		  "picks a free one",
		  bound, strerror(-err), option);
	if (fd >= 0)
		close(fd);
	return err;
}

int listener__open(const char *option, const char *address, bool loopback_only,
		   char bound[LISTENER_ADDRESS_BYTES])
{
	struct addrinfo *place;
	int result = resolve(option, address, &place);

	if (result)
		return result;
	format_address(place, bound);
	if (loopback_only && !listener__is_loopback(bound)) {
		log_error("other machines can reach %s, so it needs tokens: give --tokens FILE, "
			  "with lines such as 'read,capture TOKEN'",
			  address);
		result = -EINVAL;
	} else {
		result = listen_at(option, place, bound);
	}
	freeaddrinfo(place);
	return result;
}
