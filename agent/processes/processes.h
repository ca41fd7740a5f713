/*
 * processes.h - the table of processes in scope, kept up to date by the kernel's records. Main
 * thread only.
 */
#ifndef LOCKSTEP_PROCESSES_H
#define LOCKSTEP_PROCESSES_H

#include "agent/kernel/kernel.h"
#include "agent/profiles/pool.h"

struct address_space;
struct mapping;
struct pods;
struct processes;
struct stacks;

enum process_slot {
	PROCESS_SLOT_PYTHON,
	PROCESS_SLOT_GPU,
	PROCESS_SLOT_CUPTI,
	PROCESS_SLOT_WAITS,
	PROCESS_SLOT_MARKS,
	PROCESS_SLOT_COLLECTIVES,
	PROCESS_SLOT_STEPS,
	PROCESS_SLOT_CAPTURES,
	PROCESS_SLOT_OVERHEAD,
	PROCESS_SLOT_VITALS,
	PROCESS_SLOT_COUNT,
};

/* Valid until on_exit. Modules write only their slot. */
struct process {
	const struct subject *subject; /* never NULL; replaced at exec, on a new name or rank */
	uint32_t pid, parent_pid;      /* in the agent's PID namespace */
	uint32_t namespace_pid;        /* as the process sees itself */
	uint32_t host_pid;             /* in the initial namespace; 0 until its first sample */
	const char *command_line;      /* arguments joined by spaces; never NULL */
	struct address_space *space;   /* never NULL; emptied at exec */
	bool exited;                   /* it lingers while its records may still arrive */
	/* From the kernel's records, which may be read late; 0 without one. */
	uint64_t mapped_ns, ended_ns; /* of its latest mapping, and of its exit */
	int exit_status;              /* as wait() gives it, with ended_ns */
	void *slots[PROCESS_SLOT_COUNT];
};

typedef void (*mapping_handler)(void *context, struct process *process,
				const struct mapping *mapping);

/* Any callback may be NULL. They must not add processes to the table. */
struct process_observer {
	/*
	 * With a parent, the process was forked and has a copy of the parent's mappings. With NULL,
	 * it was found running. Either way on_mapping follows for each mapping of a file.
	 */
	void (*on_start)(void *context, struct process *process, struct process *parent);
	/* The address space is new and empty; on_mapping follows. */
	void (*on_exec)(void *context, struct process *process);
	/*
	 * An executable mapping of a file, before any record taken in it is handled. It may be
	 * reported more than once. `mapping` is valid only during the call.
	 */
	void (*on_mapping)(void *context, struct process *process, const struct mapping *mapping);
	/*
	 * The process has ended or left the scope and the kernel's rings hold no more of it, or the
	 * agent is stopping. The last window is still open. Free the slot here.
	 */
	void (*on_exit)(void *context, struct process *process);
	void *context;
};

struct processes_options {
	struct pool *pool;
	struct stacks *stacks;
	struct kernel *kernel;
	struct pods *pods; /* may be NULL */
	const char *job;   /* of every process; NULL to find each one's own */
};

/* Becomes the handler of the kernel's records about processes. NULL when out of memory. */
struct processes *processes__new(const struct processes_options *options);
void processes__free(struct processes *processes); /* accepts NULL; calls no observer */
/* Copies the observer. Call it before the first scan. Returns 0 or -ENOMEM. */
int processes__observe(struct processes *processes, const struct process_observer *observer);
/* Like on_mapping, for the executable mappings with no ELF file behind them. */
int processes__observe_memory(struct processes *processes, mapping_handler handler, void *context);

/* Adds the processes in scope that the table lacks, and marks those that have left as exited. */
int processes__scan(struct processes *processes);
/* Reads every process's mappings again, after records were lost. */
void processes__reload(struct processes *processes);
/*
 * Reads one process's mappings again, because a stack led outside them. It does so ever more rarely
 * while that finds nothing. Returns whether it found something.
 */
bool processes__refresh(struct processes *processes, struct process *process);
/* Removes those that exited before a time up to which the rings are drained. */
void processes__reap(struct processes *processes, uint64_t drained_ns);
void processes__remove_all(struct processes *processes);

struct process *processes__find(const struct processes *processes, uint32_t pid); /* or NULL */
/* The process that a record is from, added if it is new. NULL when out of memory. */
struct process *processes__of_record(struct processes *processes,
				     const struct record_header *record);
/* The first process for NULL, and NULL after the last. */
struct process *processes__next(const struct processes *processes, const struct process *process);

/*
 * The id to use in /proc/ID/ and process_vm_readv(). It is the pid, unless the main thread has
 * ended: then it is a thread that still runs. Costs a system call.
 */
uint32_t process__live_id(struct process *process);

#endif
