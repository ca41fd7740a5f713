/*
 * import.h - reads files of the PyTorch profiler into a job: all of them, or none. They become one
 * capture, to which later imports add. The store is written only at the end, in one short
 * transaction, so a collector can use it meanwhile.
 */
#ifndef LOCKSTEP_IMPORT_H
#define LOCKSTEP_IMPORT_H

#include "collector/import/files.h"
#include "collector/import/input.h"

#define IMPORT_CAPTURE "import"

struct import_options {
	const char *job;
	const char *dir;      /* the data directory, which also holds the scratch files */
	const char *database; /* or NULL */
	struct input_watcher watcher;
	void (*before_log)(void *context); /* gets the watcher's context; may be NULL */
};

struct import_outcome {
	size_t files, ranks;
	size_t known_files; /* that the job had already */
	uint64_t events, kernels;
};

/* Returns 0, or -errno after logging the cause. */
int import__run(const struct import_options *options, const struct import_files *files,
		struct import_outcome *out);

#endif
