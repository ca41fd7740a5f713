#include "agent/python/text.h"

#include <string.h>
#include <unistr.h>

#include "bpf/python_records.h"

/* Python stores byte N of a path that it could not decode as this plus N. */
#define ESCAPED_BYTES 0xdc00

const char *text__from_python(struct pool *pool, const void *data, size_t bytes,
			      size_t character_bytes)
{
	uint8_t text[2 * PYTHON_MAX_TEXT_BYTES];
	size_t length = 0;

	for (size_t at = 0; at + character_bytes <= bytes; at += character_bytes) {
		uint32_t character = 0;
		int written;

		memcpy(&character, (const char *)data + at, character_bytes);
		written = u8_uctomb(text + length, character, (int)(sizeof(text) - length));
		if (written > 0)
			length += written;
		else
			text[length++] =
				character >> 7 == (ESCAPED_BYTES >> 7) + 1 ? character : '?';
	}
	return pool__text(pool, (const char *)text, length);
}
