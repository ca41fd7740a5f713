#include "collector/ingest/spool_source.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "collector/store/writer.h"
#include "common/macros.h"
#include "common/spool.h"

#define ORIGIN_BYTES 96

struct spool_source {
	struct source source;
	const struct ingest *ingest;
	struct spool_reader *reader;
	struct spool_position end; /* of the latest entry read */
};

static void name_origin(const struct spool_source *s, char origin[ORIGIN_BYTES])
{
	snprintf(origin, ORIGIN_BYTES, "spool segment %" PRIu64 " near byte %" PRIu64,
		 s->end.segment, s->end.offset);
}

/* The gap in an agent's sequence says whose messages they were. This says why they are missing. */
static int count_damage(struct spool_source *s, uint64_t stretches)
{
	char origin[ORIGIN_BYTES];
	int err = 0;

	name_origin(s, origin);
	for (uint64_t i = 0; i < stretches && !err; i++)
		err = store__set_aside(s->ingest->store, origin,
				       "it is torn or damaged on the disk", &i, sizeof(i));
	return err;
}

/* Takes `entry` and those after it. Returns like pump(). */
static int take_entries(struct spool_source *s, struct spool_entry *entry)
{
	char origin[ORIGIN_BYTES];
	size_t bytes = 0;

	for (int count = 1;; count++) {
		struct ingest_message message = { entry->topic, origin, entry->data, entry->bytes,
						  0 };
		int result;

		s->end = entry->end;
		name_origin(s, origin);
		result = ingest__take(s->ingest, &message);
		if (result)
			return result;
		bytes += entry->bytes;
		if (count == INGEST_MAX_MESSAGES || bytes >= INGEST_MAX_BYTES)
			return 1;
		result = spool_reader__next(s->reader, entry);
		if (result <= 0)
			return result;
	}
}

static int pump(struct source *source)
{
	struct spool_source *s = (struct spool_source *)source;
	struct store *store = s->ingest->store;
	struct spool_entry entry;
	int found = spool_reader__next(s->reader, &entry), more = 0, err;
	uint64_t damaged = spool_reader__take_damaged(s->reader);

	if (found <= 0 && !damaged)
		return found;
	err = store__begin(store);
	if (!err && found > 0) {
		more = take_entries(s, &entry);
		err = MIN(more, 0);
	}
	err = err ?: count_damage(s, damaged + spool_reader__take_damaged(s->reader));
	err = err ?: store__commit(store);
	if (err) {
		store__rollback(store);
		spool_reader__rewind(s->reader);
		return err;
	}
	if (found <= 0)
		return found;
	return spool_reader__acknowledge(s->reader, s->end) ?: more;
}

static void close_source(struct source *source)
{
	struct spool_source *s = (struct spool_source *)source;

	spool_reader__free(s->reader);
	free(s);
}

int spool_source__open(const char *data_dir, const struct ingest *ingest, struct source **out)
{
	struct spool_source *s = calloc(1, sizeof(*s));
	int err;

	if (!s)
		return -ENOMEM;
	err = spool_reader__open(data_dir, &s->reader);
	if (err) {
		free(s);
		return err;
	}
	s->source = (struct source){ pump, close_source, spool_reader__fd(s->reader) };
	s->ingest = ingest;
	*out = &s->source;
	return 0;
}
