#include "collector/export/trace/rank_stream.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "common/macros.h"

#define STREAM_NAME "lockstep-ranks"
#define STREAM_VERSION 1

struct splitter {
	struct rank_stream_sink sink;
	char line[64];
	size_t line_bytes, data_bytes; /* read so far, and still to come */
	bool begun, in_file;
	int err;
};

void rank_stream__begin(FILE *out)
{
	fprintf(out, STREAM_NAME " %d\n", STREAM_VERSION);
}

static ssize_t write_data(void *out, const char *data, size_t count)
{
	fprintf(out, "data %zu\n", count);
	return fwrite(data, 1, count, out) == count ? (ssize_t)count : 0;
}

static int end_file(void *out)
{
	return fputs("end 0\n", out) < 0 ? EOF : 0;
}

FILE *rank_stream__open_file(FILE *out, int32_t rank)
{
	fprintf(out, "rank %d\n", rank);
	return fopencookie(out, "w",
			   (cookie_io_functions_t){ .write = write_data, .close = end_file });
}

static int take_line(struct splitter *s)
{
	char *space = strchr(s->line, ' '), *end;
	unsigned long number;

	if (!space)
		return -EBADMSG;
	*space = '\0';
	number = strtoul(space + 1, &end, 10);
	if (end == space + 1 || *end || number > INT32_MAX)
		return -EBADMSG;
	if (!s->begun) {
		s->begun = true;
		return !strcmp(s->line, STREAM_NAME) && number == STREAM_VERSION ? 0 : -EBADMSG;
	}
	if (s->in_file && !strcmp(s->line, "data")) {
		s->data_bytes = number;
		return 0;
	}
	if (strcmp(s->line, s->in_file ? "end" : "rank") != 0)
		return -EBADMSG;
	s->in_file = !s->in_file;
	return s->in_file ? s->sink.open((int32_t)number, s->sink.context)
			  : s->sink.close(s->sink.context);
}

static ssize_t split(void *cookie, const char *data, size_t count)
{
	struct splitter *s = cookie;

	for (size_t at = 0, taken; !s->err && at < count; at += taken) {
		taken = MIN(s->data_bytes, count - at) ?: 1;
		if (s->data_bytes) {
			s->err = s->sink.write(data + at, taken, s->sink.context);
			s->data_bytes -= taken;
		} else if (data[at] == '\n') {
			s->line[s->line_bytes] = '\0';
			s->line_bytes = 0;
			s->err = take_line(s);
		} else if (s->line_bytes + 1 < sizeof(s->line)) {
			s->line[s->line_bytes++] = data[at];
		} else {
			s->err = -EBADMSG;
		}
	}
	if (s->err)
		errno = -s->err;
	return s->err ? 0 : (ssize_t)count;
}

static int end_split(void *cookie)
{
	struct splitter *s = cookie;
	int err = s->err ?: !s->begun || s->in_file || s->line_bytes ? -EBADMSG : 0;

	free(s);
	errno = -err;
	return err ? EOF : 0;
}

FILE *rank_stream__split(struct rank_stream_sink sink)
{
	struct splitter *s = calloc(1, sizeof(*s));
	FILE *stream;

	if (!s)
		return NULL;
	s->sink = sink;
	stream = fopencookie(s, "w", (cookie_io_functions_t){ .write = split, .close = end_split });
	if (!stream)
		free(s);
	return stream;
}
