/* listener.h - a server's socket. */
#ifndef LOCKSTEP_LISTENER_H
#define LOCKSTEP_LISTENER_H

#include <stdbool.h>

#define LISTENER_ADDRESS_BYTES 96

/*
 * Listens on "HOST:PORT" or "[IPV6]:PORT", and writes the address in numbers to `bound`. Returns
 * the socket. Or it logs the cause and returns -errno: -EINVAL for a bad address, which includes
 * one that is not loopback if `loopback_only`. Messages name `option`.
 */
int listener__open(const char *option, const char *address, bool loopback_only,
		   char bound[LISTENER_ADDRESS_BYTES]);

/* Whether "HOST" or "HOST:PORT" is localhost or a loopback address. Looks no name up. */
bool listener__is_loopback(const char *address);

#endif
