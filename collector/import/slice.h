/* slice.h - a piece of text with no NUL, and what it means as a valid JSON value. */
#ifndef LOCKSTEP_IMPORT_SLICE_H
#define LOCKSTEP_IMPORT_SLICE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct slice {
	const char *at; /* NULL for a value that is absent */
	size_t length;
};

#define SLICE(text) ((struct slice){ text, strlen(text) })

static inline bool slice__is(struct slice slice, const char *text)
{
	return slice.length == strlen(text) && slice.at && !memcmp(slice.at, text, slice.length);
}

static inline bool slice__starts(struct slice slice, const char *text)
{
	return slice.length >= strlen(text) && slice.at && !memcmp(slice.at, text, strlen(text));
}

bool slice__has(struct slice slice, const char *text);
/* What lies between a string's quotes, still escaped. Any other value as it is. */
struct slice slice__unquote(struct slice value);

/*
 * Writes a value's text, without its escapes, as valid UTF-8 with a NUL. Returns its length,
 * which is under `room`: the rest is cut.
 */
size_t slice__decode(struct slice value, char *out, size_t room);

/*
 * A number, in quotes or not, times 10 to the power of `decimals`. It is computed from the digits,
 * so it is exact; further digits round. False if it is no number or does not fit.
 */
bool slice__fixed(struct slice value, int decimals, int64_t *out);
int64_t slice__integer(struct slice value, int64_t otherwise);

#endif
