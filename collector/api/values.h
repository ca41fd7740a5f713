/* values.h - JSON values that many replies have. Each function gives NULL when out of memory. */
#ifndef LOCKSTEP_VALUES_H
#define LOCKSTEP_VALUES_H

#include <jansson.h>
#include <stdint.h>

json_t *value__rank(int32_t rank);    /* null for a negative one */
json_t *value__count(uint64_t count); /* at most INT64_MAX */
/* Takes both over, and returns the array. Accepts NULL for either. */
json_t *value__append(json_t *array, json_t *value);

#endif
