/*
 * codebook.h - numbers a job's names, functions, lines and call paths from 0, so that windows are
 * small and their sums can be arrays. What it returns lives as long as the codebook.
 */
#ifndef LOCKSTEP_DIAGNOSIS_CODEBOOK_H
#define LOCKSTEP_DIAGNOSIS_CODEBOOK_H

#include "collector/analysis/table.h"
#include "collector/diagnosis/digest.h"
#include "common/collective.h"

#define PATH_MAX_DEPTH 256

struct code_function {
	const char *name, *file; /* a native function's file is its library */
	bool python;
	bool installed; /* part of Python or of a package, so not the job's own code */
};

struct code_line {
	uint32_t function, line;
};

/* A stack's Python frames, or if it has none its named native ones. */
struct code_path {
	uint32_t activity;
	uint32_t depth;
	uint32_t lines[]; /* root first */
};

struct communicator {
	const char *name, *backend;
	uint32_t size, number;
};

struct codebook {
	struct table names, functions, lines, paths, communicators, details;
};

void codebook__init(struct codebook *book);
void codebook__clear(struct codebook *book);
size_t codebook__size(const struct codebook *book); /* entries of all kinds */

/* Each of these returns a number, or -ENOMEM. */
int codebook__add_name(struct codebook *book, const char *text);
int codebook__add_line(struct codebook *book, const Wire__Batch *batch, const Wire__Frame *frame);
int codebook__add_path(struct codebook *book, const struct code_path *path);
/* These return NULL when out of memory. `detail` is a collective's. */
const char *codebook__text(struct codebook *book, const char *text);
const struct communicator *codebook__communicator(struct codebook *book, const char *detail);

const char *codebook__name(const struct codebook *book, uint32_t number);
const struct code_function *codebook__function(const struct codebook *book, uint32_t number);
const struct code_line *codebook__line(const struct codebook *book, uint32_t number);
const struct code_path *codebook__path(const struct codebook *book, uint32_t number);

/* A path's innermost line of the job's own code, or else its innermost; NULL if it is empty. */
const struct code_line *codebook__own_line(const struct codebook *book, uint32_t number);

#endif
