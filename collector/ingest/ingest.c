#include "collector/ingest/ingest.h"

#include <errno.h>

#include "collector/store/writer.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/macros.h"

/* Batches that are decoded before a transaction begins, so that it holds its locks briefly.
 * Decoded, they take five times as much, which the heap keeps for the next group. */
#define GROUP_PLAIN_BYTES (4 << 20)

struct group {
	struct store_input messages[INGEST_MAX_MESSAGES];
	size_t count, plain_bytes;
};

static bool is_batch(const struct ingest_message *message)
{
	return message->topic == TOPIC_PROFILES || message->topic == TOPIC_CAPTURES;
}

static int set_aside(const struct ingest *ingest, const struct ingest_message *message,
		     const char *reason)
{
	log_warn_limited("set aside the message at %s: %s", message->origin, reason);
	if (ingest->counters)
		ingest->counters->set_aside++;
	return store__set_aside(ingest->store, message->origin, reason, message->data,
				message->bytes);
}

/* Leaves *out NULL for a message that was set aside. */
static int decode(const struct ingest *ingest, const struct ingest_message *message,
		  Wire__Batch **out)
{
	Wire__Batch *batch = NULL;
	const char *reason;
	int err = message__decode(message->data, message->bytes, &batch, &reason);

	*out = NULL;
	if (err == -ENOMEM)
		return err;
	if (!err)
		reason = store__objection(batch);
	if (!reason) {
		*out = batch;
		return 0;
	}
	message__free(batch);
	return set_aside(ingest, message, reason);
}

static int take_batch(const struct ingest *ingest, const struct ingest_message *message)
{
	Wire__Batch *batch;
	int err = decode(ingest, message, &batch);

	if (batch)
		err = store__add(ingest->store, batch, message->data, message->bytes);
	message__free(batch);
	return err == -EEXIST ? 0 : err;
}

static int take_one(const struct ingest *ingest, const struct ingest_message *message)
{
	const char *reason = "it is not valid";
	int err = 0;

	if (is_batch(message))
		return take_batch(ingest, message);
	if (ingest->take_json)
		err = ingest->take_json(ingest->context, ingest->store, message, &reason);
	return err == -EBADMSG ? set_aside(ingest, message, reason) : err;
}

static void tally(struct ingest_counters *counters, const struct ingest_message *messages,
		  size_t count)
{
	uint64_t now_ns = clock__unix_ns(), oldest_ns = now_ns;

	if (!counters)
		return;
	for (const struct ingest_message *m = messages; m < messages + count; m++) {
		counters->messages[m->topic]++;
		counters->bytes += m->bytes;
		oldest_ns = MIN(oldest_ns, m->sent_ns ?: now_ns);
	}
	counters->lag_ns = now_ns - oldest_ns;
}

int ingest__take(const struct ingest *ingest, const struct ingest_message *message)
{
	tally(ingest->counters, message, 1);
	return take_one(ingest, message);
}

/* Empties the group, and stores it unless `err` is set. */
static int flush(struct store *store, struct group *group, int err)
{
	if (!err && group->count)
		err = store__add_all(store, group->messages, group->count);
	while (group->count)
		message__free((Wire__Batch *)group->messages[--group->count].batch);
	group->plain_bytes = 0;
	return MIN(err, 0);
}

static int take_batches(const struct ingest *ingest, const struct ingest_message *messages,
			size_t count)
{
	struct group group = { .count = 0 };
	int err = 0;

	for (const struct ingest_message *m = messages; m < messages + count && !err; m++) {
		Wire__Batch *batch = NULL;

		if (is_batch(m))
			err = decode(ingest, m, &batch);
		if (!batch)
			continue;
		group.messages[group.count++] = (struct store_input){ batch, m->data, m->bytes };
		group.plain_bytes += message__plain_bytes(m->data, m->bytes);
		if (group.plain_bytes >= GROUP_PLAIN_BYTES || group.count == INGEST_MAX_MESSAGES)
			err = flush(ingest->store, &group, 0);
	}
	return flush(ingest->store, &group, err);
}

int ingest__take_all(const struct ingest *ingest, const struct ingest_message *messages,
		     size_t count)
{
	int err = take_batches(ingest, messages, count);
	size_t i = 0;

	tally(ingest->counters, messages, count);
	while (i < count && is_batch(&messages[i]))
		i++;
	if (err || i == count)
		return err;
	for (err = store__begin(ingest->store); i < count && !err; i++)
		if (!is_batch(&messages[i]))
			err = take_one(ingest, &messages[i]);
	return store__end(ingest->store, err);
}
