#include "collector/export/gzip.h"

#include <limits.h>
#include <stdlib.h>
#include <zlib.h>

#include "common/macros.h"

#define GZIP_WINDOW_BITS (15 + 16) /* zlib's way to ask for the gzip wrapper */
/* At the default of 6, compressing a trace takes longer than all the rest of its export. */
#define COMPRESSION_LEVEL 2
#define MEMORY_LEVEL 8

struct gzip {
	z_stream stream;
	FILE *out;
};

static int drain(struct gzip *gzip, int flush)
{
	unsigned char block[16384];

	do {
		size_t bytes;

		gzip->stream.next_out = block;
		gzip->stream.avail_out = sizeof(block);
		if (deflate(&gzip->stream, flush) == Z_STREAM_ERROR)
			return -1;
		bytes = sizeof(block) - gzip->stream.avail_out;
		if (fwrite(block, 1, bytes, gzip->out) != bytes)
			return -1;
	} while (!gzip->stream.avail_out);
	return 0;
}

static ssize_t write_block(void *cookie, const char *data, size_t bytes)
{
	struct gzip *gzip = cookie;

	bytes = MIN(bytes, UINT_MAX);
	gzip->stream.next_in = (unsigned char *)data;
	gzip->stream.avail_in = (unsigned)bytes;
	return drain(gzip, Z_NO_FLUSH) ? 0 : (ssize_t)bytes;
}

static int finish(void *cookie)
{
	struct gzip *gzip = cookie;
	int err;

	gzip->stream.avail_in = 0;
	err = drain(gzip, Z_FINISH);
	deflateEnd(&gzip->stream);
	free(gzip);
	return err;
}

FILE *gzip__open(FILE *out)
{
	struct gzip *gzip = calloc(1, sizeof(*gzip));
	FILE *file = NULL;

	if (!gzip)
		return NULL;
	gzip->out = out;
	if (deflateInit2(&gzip->stream, COMPRESSION_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS,
			 MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK)
		file = fopencookie(
			gzip, "w",
			(cookie_io_functions_t){ .write = write_block, .close = finish });
	if (!file) {
		deflateEnd(&gzip->stream);
		free(gzip);
	}
	return file;
}
