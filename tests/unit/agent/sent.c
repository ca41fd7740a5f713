#include "tests/unit/agent/sent.h"

#include <errno.h>
#include <string.h>

#include "tests/unit/unit.h"

int sent__take(void *context, enum topic topic UNUSED, const char *key UNUSED, const void *data,
	       size_t bytes)
{
	struct sent *sent = context;
	const char *reason;
	Wire__Batch *batch;

	if (sent->full)
		return -ENOSPC;
	if (message__decode(data, bytes, &batch, &reason) || vector__push(&sent->batches, batch))
		abort();
	return 0;
}

void sent__clear(struct sent *sent)
{
	vector__each(batch, &sent->batches)
		message__free(*batch);
	vector__free(&sent->batches);
}

struct recorder *sent__new_recorder(struct sent *sent, struct pool *pool, uint64_t now_ns)
{
	*sent = (struct sent){ .outbox = outbox__new("node", sent__take, sent) };
	return recorder__new(pool, sent->outbox, now_ns);
}

void sent__free_recorder(struct sent *sent, struct recorder *recorder, struct pool *pool)
{
	recorder__free(recorder);
	pool__sweep(pool);
	assert_int_equal(pool__bytes(pool), 0);
	pool__free(pool);
	outbox__free(sent->outbox);
	sent__clear(sent);
}

uint64_t sent__lost(const struct sent *sent, const char *name)
{
	uint64_t count = 0;

	vector__each(batch, &sent->batches)
		for (size_t i = 0; i < (*batch)->n_losses; i++)
			if (!strcmp((*batch)->losses[i]->name, name))
				count += (*batch)->losses[i]->count;
	return count;
}
