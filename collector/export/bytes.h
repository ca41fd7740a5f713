/* bytes.h - a growing buffer for output that is too plentiful for stdio. All zeros is empty. */
#ifndef LOCKSTEP_BYTES_H
#define LOCKSTEP_BYTES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct bytes {
	char *data;
	size_t count, capacity;
	bool failed; /* memory ran out, and something was left out */
};

bool bytes__grow(struct bytes *bytes, size_t more);
void bytes__clear(struct bytes *bytes);
/* Writes and empties it. Returns 0, -ENOMEM or -EPIPE. */
int bytes__flush(struct bytes *bytes, FILE *out);

/* Room for `count` bytes after the end, or NULL. */
static inline char *bytes__room(struct bytes *bytes, size_t count)
{
	if (bytes->capacity - bytes->count <= count && !bytes__grow(bytes, count))
		return NULL;
	return bytes->data + bytes->count;
}

static inline void bytes__add(struct bytes *bytes, const void *data, size_t count)
{
	char *room = bytes__room(bytes, count);

	if (room && data) {
		memcpy(room, data, count);
		bytes->count += count;
	}
}

static inline void bytes__text(struct bytes *bytes, const char *text)
{
	bytes__add(bytes, text, strlen(text));
}

void bytes__decimal(struct bytes *bytes, uint64_t value);

#endif
