/* message.h - the framing of a Batch on the spool, on Kafka and in the store. Any thread. */
#ifndef LOCKSTEP_MESSAGE_H
#define LOCKSTEP_MESSAGE_H

#include <stddef.h>
#include <stdint.h>

#include "common/wire.pb-c.h"

#define MESSAGE_VERSION 1
/* Leaves room for the key and Kafka's own framing under the broker's default of 1 MB. */
#define MESSAGE_MAX_BYTES (900 * 1000)
#define MESSAGE_MAX_PLAIN_BYTES (64 << 20)

enum topic {
	TOPIC_PROFILES,
	TOPIC_CAPTURES,
	TOPIC_CONTROL,
	TOPIC_STATUS,
	TOPIC_COUNT,
};

/* "profiles", "captures", ...: a topic's name is the prefix ("lockstep"), a dot and this. */
const char *topic__suffix(enum topic topic);

/* The caller frees *out. Returns 0, -ENOMEM, or -EMSGSIZE if it must be split. */
int message__encode(const Wire__Batch *batch, uint8_t **out, size_t *out_bytes);

/* The same for the store, which only limits the size once unpacked. */
int message__encode_large(const Wire__Batch *batch, uint8_t **out, size_t *out_bytes);

/* The size that a message claims to have once unpacked, or 0 if it cannot be decoded. */
size_t message__plain_bytes(const void *data, size_t bytes);

/*
 * Decodes untrusted bytes. In the result every index is in range, every string is valid UTF-8,
 * entry 0 of strings and stacks exists, grids and blocks have 0 or 3 entries, and weights are
 * finite. Kinds may be ones that this release does not know. Returns 0, or -EBADMSG,
 * -EPROTONOSUPPORT (a newer version) or -ENOMEM with a static *reason.
 */
int message__decode(const void *data, size_t bytes, Wire__Batch **out, const char **reason);
void message__free(Wire__Batch *batch); /* accepts NULL */

#endif
