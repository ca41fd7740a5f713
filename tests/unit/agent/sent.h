/* sent.h - a message sink that decodes what it is given. */
#ifndef LOCKSTEP_TEST_SENT_H
#define LOCKSTEP_TEST_SENT_H

#include <stdbool.h>

#include "common/message.h"
#include "common/vector.h"

struct sent {
	VECTOR(Wire__Batch *) batches;
	bool full; /* refuse messages, as a full spool does */
};

int sent__take(void *context, enum topic topic, const char *key, const void *data, size_t bytes);
void sent__clear(struct sent *sent);
/* The sum of one loss counter over all messages. */
uint64_t sent__lost(const struct sent *sent, const char *name);

#endif
