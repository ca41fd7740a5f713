/* fields.h - reads members of JSON that may be absent or of another type. All accept NULL. */
#ifndef LOCKSTEP_FIELDS_H
#define LOCKSTEP_FIELDS_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

const char *field__text(const json_t *object, const char *key); /* "" without one */
bool field__is(const json_t *object, const char *key, const char *text);
bool field__flag(const json_t *object, const char *key);
int64_t field__integer(const json_t *object, const char *key, int64_t absent);
uint64_t field__time_ns(const json_t *object, const char *key); /* 0 without one */

bool list__has(const json_t *list, const json_t *value);
/* Appends the value unless an equal one is there, and releases it. Returns 0 or -1, as Jansson. */
int list__add_once(json_t *list, json_t *value);

#endif
