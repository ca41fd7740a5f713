#include "collector/coordination/fields.h"

#include <string.h>

#include "common/units.h"

const char *field__text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

bool field__is(const json_t *object, const char *key, const char *text)
{
	return !strcmp(field__text(object, key), text);
}

bool field__flag(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

int64_t field__integer(const json_t *object, const char *key, int64_t absent)
{
	const json_t *value = json_object_get(object, key);

	return json_is_integer(value) ? json_integer_value(value) : absent;
}

uint64_t field__time_ns(const json_t *object, const char *key)
{
	uint64_t time_ns;

	return units__parse_time(field__text(object, key), 0, &time_ns) ? 0 : time_ns;
}

bool list__has(const json_t *list, const json_t *value)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (json_equal(json_array_get(list, i), value))
			return true;
	return false;
}

int list__add_once(json_t *list, json_t *value)
{
	if (!list__has(list, value))
		return json_array_append_new(list, value);
	json_decref(value);
	return 0;
}
