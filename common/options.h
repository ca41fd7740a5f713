/* options.h - options from a table, which also gives --help and the reference. */
#ifndef LOCKSTEP_OPTIONS_H
#define LOCKSTEP_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "common/vector.h"

#define EXIT_USAGE 2
#define OPTION_WANTED_BYTES 256

/* Each type names the C type of its field. */
enum option_type {
	OPTION_FLAG,     /* bool */
	OPTION_STRING,   /* const char *, pointing into argv */
	OPTION_LIST,     /* struct option_list; the option may repeat */
	OPTION_INTEGER,  /* int64_t, from `min` to `max` */
	OPTION_DURATION, /* uint64_t nanoseconds, from `min` to `max` unless `max` is 0 */
	OPTION_SIZE,     /* uint64_t bytes, likewise */
	OPTION_PERCENT,  /* double: 0.005 for "0.5%"; above 0 and at most 1 */
	OPTION_TIME,     /* uint64_t Unix nanoseconds */
	OPTION_CHOICE,   /* int or an enum: the index in `choices` */
};

struct option_list {
	const char **items;
	size_t count, capacity;
};

struct option_row {
	const char *name; /* without dashes; NULL ends the table */
	enum option_type type;
	size_t offset;        /* of the field */
	const char *value;    /* what --help calls the value */
	const char *fallback; /* parsed like a given value; with NULL the field is left alone */
	const char *help;
	char letter;
	int64_t min, max;
	const char *const *choices; /* ends in NULL */
};

/* A table and the struct that it fills. Commands share tables, so a command has several. */
struct option_group {
	const struct option_row *rows; /* NULL ends the list */
	void *fields;
};

struct option_command {
	const char *name;      /* "lockstep profile" */
	const char *arguments; /* "JOB [OPTIONS]" */
	const char *summary;
	const struct option_group *groups;
	int min_arguments, max_arguments; /* -1 for no maximum */
	bool stop_at_argument;            /* what follows the first argument is not ours */
	/*
	 * A service's options also come from variables with this prefix, and then from the file
	 * that
	 * --config names. Its --reference prints them as Markdown.
	 */
	const char *variable_prefix;
};

/*
 * Fills the fields. Returns the index of the first argument in argv, which it reorders so that
 * the arguments come last. Returns 0 when the program should end with *status instead: after
 * --help or --version, or after explaining wrong usage. The caller frees lists with vector__free().
 */
int options__parse(const struct option_command *command, int argc, char **argv, int *status);
void options__print_help(const struct option_command *command, FILE *out);
/*
 * Sets one field from text, which may be NULL for a flag. With -EINVAL, `wanted` says what the
 * option takes.
 */
int options__set(const struct option_row *row, const char *text, void *field,
		 char wanted[OPTION_WANTED_BYTES]);

#endif
