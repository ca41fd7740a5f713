/* input.h - the bytes of a stream, inflated if it starts like gzip. One thread per handle. */
#ifndef LOCKSTEP_IMPORT_INPUT_H
#define LOCKSTEP_IMPORT_INPUT_H

#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

struct input;

/* Told of each block that is taken from the stream, by its size as stored. */
struct input_watcher {
	void (*advance)(void *context, uint64_t bytes);
	void *context;
};

/* Reads from `file`, which stays the caller's. NULL when out of memory. */
struct input *input__open(FILE *file, struct input_watcher watcher);
void input__free(struct input *input); /* accepts NULL */

/*
 * Fills `out` unless the stream ends or fails first. Returns the count, 0 at the end, or -1 with
 * a static *reason. The bytes before a fault are returned first.
 */
ssize_t input__read(struct input *input, char *out, size_t room, const char **reason);

/* A hash of the plain bytes so far, so a file and its gzipped copy have the same. */
uint64_t input__digest(const struct input *input);

#endif
