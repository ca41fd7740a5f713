/* identity.h - finds a process's job and rank from what it was started with. No I/O. */
#ifndef LOCKSTEP_IDENTITY_H
#define LOCKSTEP_IDENTITY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define IDENTITY_JOB_BYTES 256

/* Strings that each end in a NUL, as in /proc/PID/environ. A last one without it is ignored. */
struct string_block {
	const char *data;
	size_t bytes;
};

struct pod;

struct identity {
	char job[IDENTITY_JOB_BYTES];
	bool job_declared;       /* a variable names the job; otherwise the caller chooses one */
	bool job_explicit;       /* that variable is LOCKSTEP_JOB, which outranks a pod's owner */
	int32_t rank;            /* -1 without one */
	uint32_t world_size;     /* 0 if unknown */
	const char *rank_source; /* the variable that gave the rank */
	bool wrapper;            /* a shell or the like, which hands its rank on */
	bool launcher;           /* it starts ranks, and is none itself */
	bool inherited;          /* an ancestor is the rank's main process */
	bool descended; /* an ancestor in its container is neither a wrapper nor a launcher */
};

/*
 * `before` is the process's identity before this exec, or NULL if its parent is not in scope.
 * Nothing is kept of a variable that is not on the allow-list.
 */
struct identity identity__find(struct string_block arguments, struct string_block environment,
			       const struct identity *before);
struct identity identity__fork(const struct identity *parent);
/* Whether "NAME=VALUE" is a variable that a rank or a world size is taken from. */
bool identity__gives_rank(const char *assignment);
/* Takes the rank from variables that the process has set itself. Returns whether it is another. */
bool identity__update_rank(struct identity *identity, struct string_block environment);
bool identity__is_helper(const struct identity *identity);
/* The identity with what its pod adds: a job, and a rank where the variables give none. */
struct identity identity__in_pod(const struct identity *identity, const struct pod *pod);

#endif
