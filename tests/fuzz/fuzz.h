/* fuzz.h - what every fuzz target shares. A target defines the first two functions. */
#ifndef LOCKSTEP_FUZZ_H
#define LOCKSTEP_FUZZ_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "common/macros.h"

struct input {
	const uint8_t *data;
	size_t bytes;
};

/* Runs once. It prepares, and gives valid inputs to fuzz__seed(). */
void target__start(void);
void target__run(struct input input);

void fuzz__seed(const void *data, size_t bytes);
/* A seed of one byte, such as a choice of parser, and then text. */
void fuzz__seed_text(uint8_t choice, const char *text);
/* A path in this run's scratch folder. It lasts until the next call. */
const char *fuzz__path(const char *name);
void fuzz__write(const char *path, struct input input);

/* Each of these takes from the front, and gives zeros past the end. */
void input__take(struct input *input, void *out, size_t bytes);
uint8_t input__byte(struct input *input);
/* The rest, in an allocation of its own with a NUL after it. The caller frees it. */
char *input__text(struct input input);

#define require(condition) ((condition) ? (void)0 : abort())

#endif
