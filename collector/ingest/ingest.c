#include "collector/ingest/ingest.h"

#include <errno.h>

#include "collector/store/writer.h"
#include "common/log.h"

static int take_batch(struct store *store, const struct ingest_message *message,
		      const char **reason)
{
	Wire__Batch *batch;
	int err = message__decode(message->data, message->bytes, &batch, reason);

	if (err)
		return err == -ENOMEM ? err : -EBADMSG;
	err = store__add(store, batch, message->data, message->bytes);
	message__free(batch);
	if (err == -EINVAL) {
		*reason = "its sequence number is impossible";
		return -EBADMSG;
	}
	return err == -EEXIST ? 0 : err;
}

int ingest__take(const struct ingest *ingest, const struct ingest_message *message)
{
	const char *reason = "it is not valid";
	int err = 0;

	if (message->topic == TOPIC_PROFILES || message->topic == TOPIC_CAPTURES)
		err = take_batch(ingest->store, message, &reason);
	else if (ingest->take_json)
		err = ingest->take_json(ingest->context, ingest->store, message, &reason);
	if (err != -EBADMSG)
		return err;
	log_warn_limited("set aside the message at %s: %s", message->origin, reason);
	return store__set_aside(ingest->store, message->origin, reason, message->data,
				message->bytes);
}
