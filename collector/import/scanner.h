/*
 * scanner.h - checks a stream of JSON and hands it over one value at a time, as compact text with
 * its numbers as written. Memory follows the largest value that is asked for, not the stream.
 * It also takes a byte order mark, and Python's NaN and Infinity, which become null.
 * Functions return 0, -ENOMEM, or -EBADMSG after filling the fault. One thread per handle.
 */
#ifndef LOCKSTEP_IMPORT_SCANNER_H
#define LOCKSTEP_IMPORT_SCANNER_H

#include "collector/import/input.h"
#include "collector/import/slice.h"
#include "common/macros.h"

#define SCANNER_MAX_DEPTH 256
#define SCANNER_MAX_VALUE_BYTES (32 << 20)
#define SCANNER_MAX_STREAM_BYTES (64ULL << 30)
#define SCANNER_END (-1)

struct scanner;

struct scan_position {
	uint64_t line, column, byte; /* the first two from 1; all of the plain text */
};

struct scan_fault {
	struct scan_position position;
	char reason[160];
};

/* A member of an object, or of an object that is one of its members, which comes just before. */
struct scan_member {
	struct slice key; /* without its quotes */
	struct slice value;
	bool inner;
};

/* It lives until the next one is read. */
struct scan_value {
	struct slice text;
	const struct scan_member *members; /* the first thousand or so */
	size_t member_count;
};

struct scanner *scanner__open(struct input *input, struct scan_fault *fault); /* or NULL */
void scanner__free(struct scanner *scanner);                                  /* accepts NULL */

/* The next byte that is not white space, or SCANNER_END at the end and after a failed read. */
int scanner__peek(struct scanner *scanner);
bool scanner__accept(struct scanner *scanner, char byte); /* takes it if it is next */
int scanner__value(struct scanner *scanner, struct scan_value *out);
int scanner__end(struct scanner *scanner); /* nothing else may follow */

/* Fails at the next byte, which should have been `wanted`, such as "':'". */
int scanner__unexpected(struct scanner *scanner, const char *wanted);
/* Fails at the start of the latest value. */
int scanner__reject(struct scanner *scanner, const char *format, ...) PRINTF(2);

#endif
