#include "collector/import/input.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>
#include <zlib.h>

#include "common/macros.h"

#define BLOCK_BYTES (64 << 10)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

struct input {
	FILE *file;
	struct input_watcher watcher;
	XXH3_state_t *hash;
	z_stream stream; /* its next_in and avail_in serve plain files too */
	bool gzipped, inside_member;
	const char *fault;
	unsigned char block[BLOCK_BYTES];
};

static bool fill(struct input *input)
{
	size_t count;

	if (input->stream.avail_in)
		return true;
	count = fread(input->block, 1, sizeof(input->block), input->file);
	if (ferror(input->file))
		input->fault = strerror(errno);
	input->stream.next_in = input->block;
	input->stream.avail_in = (uInt)count;
	if (input->watcher.advance)
		input->watcher.advance(input->watcher.context, count);
	return count;
}

struct input *input__open(FILE *file, struct input_watcher watcher)
{
	struct input *input = calloc(1, sizeof(*input));

	if (!input)
		return NULL;
	input->file = file;
	input->watcher = watcher;
	input->hash = XXH3_createState();
	if (!input->hash || inflateInit2(&input->stream, GZIP_WINDOW_BITS) != Z_OK) {
		input__free(input);
		return NULL;
	}
	XXH3_64bits_reset(input->hash);
	input->gzipped = fill(input) && input->block[0] == 0x1f && input->block[1] == 0x8b;
	return input;
}

void input__free(struct input *input)
{
	if (!input)
		return;
	inflateEnd(&input->stream);
	XXH3_freeState(input->hash);
	free(input);
}

static void take(z_stream *stream, uInt count)
{
	stream->next_in += count;
	stream->avail_in -= count;
}

static void copy_some(z_stream *stream)
{
	uInt count = MIN(stream->avail_in, stream->avail_out);

	memcpy(stream->next_out, stream->next_in, count);
	take(stream, count);
	stream->next_out += count;
	stream->avail_out -= count;
}

/* A gzip file may have several members, and zeros after them. */
static void inflate_some(struct input *input)
{
	int status;

	if (!input->inside_member && !*input->stream.next_in) {
		take(&input->stream, 1);
		return;
	}
	status = inflate(&input->stream, Z_NO_FLUSH);
	input->inside_member = status != Z_STREAM_END;
	if (status == Z_STREAM_END)
		inflateReset(&input->stream);
	else if (status != Z_OK)
		input->fault = status == Z_MEM_ERROR ? "out of memory" : "the gzip data is damaged";
}

ssize_t input__read(struct input *input, char *out, size_t room, const char **reason)
{
	size_t count;

	input->stream.next_out = (Bytef *)out;
	input->stream.avail_out = (uInt)room;
	while (input->stream.avail_out && !input->fault) {
		if (!fill(input)) {
			if (input->inside_member && !input->fault)
				input->fault = "the gzip data is cut short";
			break;
		}
		if (input->gzipped)
			inflate_some(input);
		else
			copy_some(&input->stream);
	}
	count = room - input->stream.avail_out;
	XXH3_64bits_update(input->hash, out, count);
	*reason = input->fault;
	return count || !input->fault ? (ssize_t)count : -1;
}

uint64_t input__digest(const struct input *input)
{
	return XXH3_64bits_digest(input->hash);
}
