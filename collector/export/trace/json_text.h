/*
 * json_text.h - reads JSON in place. Every event of an import has some, and building values would
 * take most of an export's time and round its numbers. Malformed text only ends a walk early.
 */
#ifndef LOCKSTEP_JSON_TEXT_H
#define LOCKSTEP_JSON_TEXT_H

#include "collector/import/slice.h"

struct json_member {
	struct slice key, value; /* as written, with any quotes */
};

/* Takes the next member off `*object`, which at first is a whole object. False after the last. */
bool json_text__next(struct slice *object, struct json_member *out);
/* The value of a member, or an absent one. */
struct slice json_text__find(struct slice object, const char *key);
/* Whether it is exactly one value, and so can be pasted into other JSON. */
bool json_text__is_valid(struct slice text);

#endif
