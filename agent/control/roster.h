/*
 * roster.h - the processes that a request can name: those in scope, and those that left within the
 * history's reach. It keeps PROCESS_SLOT_CAPTURES. Main thread only.
 */
#ifndef LOCKSTEP_ROSTER_H
#define LOCKSTEP_ROSTER_H

#include "agent/captures/capture.h"
#include "agent/processes/processes.h"

struct roster_entry {
	struct process *process;       /* NULL once it has left */
	const struct subject *subject; /* once it has left */
	const struct capture *detail;  /* the capture whose detail is switched on for it */
	int64_t step;
	bool uses_gpu;
	uint64_t left_ns;
	struct roster_entry *prev, *next;
};

struct roster;

struct roster *roster__new(void);         /* NULL when out of memory */
void roster__free(struct roster *roster); /* accepts NULL */
bool roster__node_has_gpu(const struct roster *roster);

/* The process's entry, made if need be. NULL when out of memory. */
struct roster_entry *roster__entry(struct roster *roster, struct process *process);
void roster__leave(struct roster *roster, struct process *process, uint64_t now_ns);
void roster__trim(struct roster *roster, uint64_t now_ns);

void roster__describe(const struct roster *roster, const struct roster_entry *entry,
		      struct candidate *out);
/* As machine_ops.next_candidate. */
bool roster__next(const struct roster *roster, void **cursor, struct candidate *out);

#endif
