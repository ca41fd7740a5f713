/*
 * draft.h - a file that has been read but not yet converted. Its events wait in a scratch file,
 * because its rank and the base of its times may come after them.
 */
#ifndef LOCKSTEP_IMPORT_DRAFT_H
#define LOCKSTEP_IMPORT_DRAFT_H

#include "collector/analysis/table.h"
#include "collector/import/kineto.h"

#define DRAFT_NODE_BYTES 256
#define DRAFT_UNKNOWN_NODE "imported"

/* A process by its pid, or a thread by its pid and tid. */
struct draft_task {
	char *name; /* or NULL */
	uint64_t events, launches;
};

/* A top-level member, by its key. */
struct draft_member {
	char *text;
	bool is_json; /* or else it is the text of a string */
};

/* What tells one file from another. Times are Unix nanoseconds. */
struct origin {
	uint64_t digest;
	uint64_t start_ns, end_ns;
	uint32_t pid;    /* of the process that did the most */
	int32_t claimed; /* its own idea of its rank, or -1 */
	int32_t rank;    /* the one that it gets, or -1 until then */
	char node[DRAFT_NODE_BYTES];
};

struct draft {
	const char *path;
	struct origin origin;
	struct kineto_outcome outcome;
	uint32_t world_size;
	bool one_group; /* all its collectives are over the whole job */
	bool shifted;   /* its times began before 0 */
	int64_t base_ns, first_ns, last_ns;
	uint64_t events, kernels;
	struct table processes, threads, members;
	size_t member_bytes;

	FILE *scratch;
	off_t offset;
};

/*
 * Reads `file`, and adds its events to `scratch` from `offset` on. Keeps `path`. Clear *out
 * whatever it returns: 0, -EBADMSG with outcome.fault, -E2BIG for too many threads, -ERANGE for
 * times out of range, or the -errno of a failed write.
 */
int draft__read(const char *path, FILE *file, struct input_watcher watcher, FILE *scratch,
		off_t offset, struct draft *out);
void draft__clear(struct draft *draft);

typedef int (*draft_visitor)(void *context, const struct kineto_record *record, const char *name,
			     const char *detail);

/* Visits the events in the file's order, with Unix times. Returns 0 or -errno. */
int draft__each(const struct draft *draft, draft_visitor visit, void *context);

#endif
