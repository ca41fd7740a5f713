/* sent.h - a message sink that decodes what it is given. */
#ifndef LOCKSTEP_TEST_SENT_H
#define LOCKSTEP_TEST_SENT_H

#include <stdbool.h>

#include "agent/profiles/recorder.h"
#include "common/message.h"
#include "common/vector.h"

struct sent {
	VECTOR(Wire__Batch *) batches;
	struct outbox *outbox; /* of sent__new_recorder() */
	bool full;             /* refuse messages, as a full spool does */
};

int sent__take(void *context, enum topic topic, const char *key, const void *data, size_t bytes);
void sent__clear(struct sent *sent);
/* Empties `sent`, and gives a recorder whose messages go there. */
struct recorder *sent__new_recorder(struct sent *sent, struct pool *pool, uint64_t now_ns);
/* Frees the pool too, and fails if anything in it is still held. */
void sent__free_recorder(struct sent *sent, struct recorder *recorder, struct pool *pool);
/* The sum of one loss counter over all messages. */
uint64_t sent__lost(const struct sent *sent, const char *name);

#endif
