/* stream.h - JSON that is too long to build as values first. The caller checks ferror(). */
#ifndef LOCKSTEP_VIEWS_STREAM_H
#define LOCKSTEP_VIEWS_STREAM_H

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

/* Writes an object that has members without its '}', and releases it. -ENOMEM for NULL. */
int stream__open(FILE *out, json_t *head);
/* Writes a value and releases it, after a comma unless `index` is 0. -ENOMEM for NULL. */
int stream__value(FILE *out, size_t index, json_t *value);
/* The same for a number, many times faster. */
void stream__integer(FILE *out, size_t index, int64_t value);

/* A number, or null for what is not finite. */
json_t *stream__real(double value);

#endif
