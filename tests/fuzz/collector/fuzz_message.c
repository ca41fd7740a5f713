/* A message from Kafka, through the store and into every output and the diagnosis. */
#include <string.h>
#include <zstd.h>

#include "collector/ingest/ingest.h"
#include "tests/fuzz/collector/readers.h"
#include "tests/fuzz/fuzz.h"

#define HEADER "LSTP\1"
#define UNFRAMED 0x80 /* the input is the whole message, not the protobuf inside it */

static struct ingest ingest;

static void seed(const char *capture)
{
	struct batch *batch = readers__sample(capture, 0);
	size_t bytes = 1 + wire__batch__get_packed_size(batch__wire(batch));
	uint8_t *seed = malloc(bytes);

	wire__batch__pack(batch__wire(batch), seed + 1);
	for (seed[0] = 0; seed[0] < 3; seed[0]++)
		fuzz__seed(seed, bytes);
	free(seed);
	batch__free(batch);
}

void target__start(void)
{
	ingest.store = readers__new_store("store");
	batch__store(readers__sample(NULL, 1), ingest.store);
	batch__store(readers__sample("c", 1), ingest.store);
	seed(NULL);
	seed("c");
	fuzz__seed_text(UNFRAMED, HEADER "\x28\xb5\x2f\xfd");
}

void target__run(struct input input)
{
	uint8_t choice = input__byte(&input);
	size_t room = ZSTD_compressBound(input.bytes);
	char *framed = malloc(strlen(HEADER) + room);
	struct ingest_message message = { TOPIC_PROFILES, "fuzz", input.data, input.bytes, 0 };

	if (!(choice & UNFRAMED)) {
		message.data = framed;
		message.bytes =
			strlen(HEADER) + ZSTD_compress(mempcpy(framed, HEADER, strlen(HEADER)),
						       room, input.data, input.bytes, 1);
	}
	require(!store__begin(ingest.store));
	/* A failure would be tried again for ever, and stop ingestion. */
	require(!ingest__take(&ingest, &message));
	readers__get_some(ingest.store, choice);
	store__rollback(ingest.store);
	free(framed);
}
