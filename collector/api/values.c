#include "collector/api/values.h"

#include "common/macros.h"

json_t *value__rank(int32_t rank)
{
	return rank < 0 ? json_null() : json_integer(rank);
}

json_t *value__count(uint64_t count)
{
	return json_integer((json_int_t)MIN(count, INT64_MAX));
}

json_t *value__append(json_t *array, json_t *value)
{
	if (!json_array_append_new(array, value))
		return array;
	json_decref(array);
	return NULL;
}
