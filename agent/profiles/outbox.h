/* outbox.h - stamps each batch with its origin, encodes it and hands it on. Main thread only. */
#ifndef LOCKSTEP_OUTBOX_H
#define LOCKSTEP_OUTBOX_H

#include "common/message.h"

/* Takes one message, as shipper__send() does. The key is a string. Returns 0 or -errno. */
typedef int (*message_sink)(void *context, enum topic topic, const char *key, const void *data,
			    size_t bytes);

struct outbox;

/* Draws a new agent run. NULL when out of memory. */
struct outbox *outbox__new(const char *node, message_sink sink, void *context);
void outbox__free(struct outbox *outbox); /* accepts NULL */
uint64_t outbox__agent_run(const struct outbox *outbox);

/*
 * Returns the message's size, -EMSGSIZE if the batch must be split, or another -errno. Only a
 * message that the sink took uses up a sequence number.
 */
int outbox__send(struct outbox *outbox, Wire__Batch *batch);

#endif
