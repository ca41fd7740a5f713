#include "agent/profiles/outbox.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/utf8.h"

#define KEY_BYTES 512

struct outbox {
	char *node;
	uint64_t agent_run, sequence;
	message_sink sink;
	void *context;
};

struct outbox *outbox__new(const char *node, message_sink sink, void *context)
{
	struct outbox *outbox = calloc(1, sizeof(*outbox));

	if (!outbox)
		return NULL;
	outbox->node = strdup(node);
	if (!outbox->node) {
		free(outbox);
		return NULL;
	}
	utf8__make_valid(outbox->node, strlen(node));
	if (getrandom(&outbox->agent_run, sizeof(outbox->agent_run), GRND_NONBLOCK) < 0)
		outbox->agent_run = clock__unix_ns() ^ (uint64_t)getpid();
	outbox->sink = sink;
	outbox->context = context;
	return outbox;
}

void outbox__free(struct outbox *outbox)
{
	if (outbox)
		free(outbox->node);
	free(outbox);
}

uint64_t outbox__agent_run(const struct outbox *outbox)
{
	return outbox->agent_run;
}

int outbox__send(struct outbox *outbox, Wire__Batch *batch)
{
	char key[KEY_BYTES];
	uint8_t *message;
	size_t bytes;
	int err;

	batch->node = outbox->node;
	batch->agent_run = outbox->agent_run;
	batch->sequence = outbox->sequence + 1;
	err = message__encode(batch, &message, &bytes);
	if (err)
		return err;
	snprintf(key, sizeof(key), "%s/%s", batch->job, outbox->node);
	err = outbox->sink(outbox->context, batch->timeline ? TOPIC_CAPTURES : TOPIC_PROFILES, key,
			   message, bytes);
	free(message);
	if (err)
		return err;
	outbox->sequence++;
	return (int)bytes;
}
