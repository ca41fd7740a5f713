#include "common/text_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uniconv.h>

/* The first match counts, and the last row matches everything. */
static const struct mark {
	const char *bytes;
	size_t length;
	const char *encoding;
} marks[] = {
	{ "\xff\xfe\0\0", 4, "UTF-32LE" }, { "\0\0\xfe\xff", 4, "UTF-32BE" },
	{ "\xff\xfe", 2, "UTF-16LE" },     { "\xfe\xff", 2, "UTF-16BE" },
	{ "\xef\xbb\xbf", 3, NULL },       { "", 0, NULL },
};

static int copy_lines(const char *text, size_t length, char **out)
{
	char *to;

	if (length && memchr(text, '\0', length))
		return -EILSEQ;
	to = malloc(length + 1);
	if (!to)
		return -ENOMEM;
	*out = to;
	for (size_t i = 0; i < length; i++) {
		if (text[i] != '\r')
			*to++ = text[i];
		else if (i + 1 == length || text[i + 1] != '\n')
			*to++ = '\n';
	}
	*to = '\0';
	return 0;
}

int text_file__decode(const void *data, size_t bytes, char **out)
{
	const struct mark *mark = marks;
	const char *text = data;
	size_t length = 0;
	uint8_t *converted;
	int err;

	while (mark->length &&
	       (bytes < mark->length || memcmp(text, mark->bytes, mark->length) != 0))
		mark++;
	if (!mark->encoding)
		return copy_lines(text + mark->length, bytes - mark->length, out);
	converted = u8_conv_from_encoding(mark->encoding, iconveh_error, text + mark->length,
					  bytes - mark->length, NULL, NULL, &length);
	err = converted ? copy_lines((const char *)converted, length, out) : -EILSEQ;
	free(converted);
	return err;
}

int text_file__read(const char *path, char **out)
{
	char *data = malloc(TEXT_FILE_MAX_BYTES + 1);
	FILE *file = data ? fopen(path, "re") : NULL;
	int err = data ? -errno : -ENOMEM;

	if (file) {
		size_t bytes = fread(data, 1, TEXT_FILE_MAX_BYTES + 1, file);

		if (ferror(file))
			err = -errno;
		else
			err = bytes > TEXT_FILE_MAX_BYTES ? -EFBIG
							  : text_file__decode(data, bytes, out);
		fclose(file);
	}
	free(data);
	return err;
}

const char *text_file__explain(int err)
{
	if (err == -EILSEQ)
		return "it is not text in a known encoding; save it as UTF-8";
	return err == -EFBIG ? "it is larger than 1 MiB" : strerror(-err);
}

char *text_file__trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}
