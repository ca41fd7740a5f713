#include "collector/import/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "collector/import/import.h"
#include "collector/store/writer.h"
#include "common/clock.h"
#include "common/macros.h"

/*
 * Comes before a message's outline and the message. The outline lacks the events, of which the
 * store only needs the number: decoding them would hold its lock for seconds.
 */
struct header {
	size_t outline_bytes, bytes, events;
};

FILE *staging__open(const char *dir)
{
	char path[PATH_MAX];
	FILE *file;
	int fd;

	snprintf(path, sizeof(path), "%s/.import-XXXXXX", dir);
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return NULL;
	unlink(path);
	file = fdopen(fd, "w+");
	if (!file)
		close(fd);
	return file;
}

int staging__add(void *file, const Wire__Batch *batch, const void *data, size_t bytes)
{
	Wire__Timeline timeline = *batch->timeline;
	Wire__Batch outline = *batch;
	struct header header = { 0, bytes, timeline.n_events };
	uint8_t *packed;

	timeline.n_events = outline.n_frames = outline.n_stacks = outline.n_threads = 0;
	outline.n_strings = 1;
	for (size_t i = 0; i < batch->n_processes; i++)
		outline.n_strings = MAX(outline.n_strings, batch->processes[i]->name + 1);
	outline.timeline = &timeline;
	packed = malloc(wire__batch__get_packed_size(&outline));
	if (!packed)
		return -ENOMEM;
	header.outline_bytes = wire__batch__pack(&outline, packed);
	fwrite(&header, sizeof(header), 1, file);
	fwrite(packed, header.outline_bytes, 1, file);
	fwrite(data, bytes, 1, file);
	free(packed);
	return ferror(file) ? -errno : 0;
}

static int store_outline(struct store *store, const struct header *header, const uint8_t *data)
{
	Wire__Batch *outline = wire__batch__unpack(NULL, header->outline_bytes, data);
	Wire__Event **events = calloc(header->events + 1, sizeof(void *));
	Wire__Event placeholder = WIRE__EVENT__INIT;
	int err = -ENOMEM;

	if (outline && events) {
		Wire__Timeline timeline = *outline->timeline;
		Wire__Batch batch = *outline;

		for (size_t i = 0; i < header->events; i++)
			events[i] = &placeholder;
		timeline.events = events;
		timeline.n_events = header->events;
		batch.timeline = &timeline;
		err = store__add(store, &batch, data + header->outline_bytes, header->bytes);
	}
	if (outline)
		wire__batch__free_unpacked(outline, NULL);
	free(events);
	return err;
}

static int store_all(FILE *file, struct store *store)
{
	struct header header;
	int err = 0;

	while (!err && fread(&header, sizeof(header), 1, file)) {
		size_t bytes = header.outline_bytes + header.bytes;
		uint8_t *data = malloc(bytes);

		if (!data)
			return -ENOMEM;
		err = fread(data, bytes, 1, file) ? store_outline(store, &header, data) : -EIO;
		free(data);
	}
	return err ?: ferror(file) ? -EIO : 0;
}

int staging__commit(FILE *file, struct store *store, const char *job)
{
	int err = fflush(file) || fseek(file, 0, SEEK_SET) ? -errno : store__begin(store);

	if (err)
		return err;
	err = store_all(file, store);
	err = err ?: store__mark_imported(store, job, IMPORT_CAPTURE, clock__unix_ns());
	return store__end(store, err);
}
