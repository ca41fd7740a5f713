/*
 * open_waits.h - the waits that the agent knows of and has not finished with: claimed ones that go
 * on, and those of which only the stack or only the end has come. Main thread only.
 */
#ifndef LOCKSTEP_OPEN_WAITS_H
#define LOCKSTEP_OPEN_WAITS_H

#include "agent/waits/listing.h"

struct open_waits;

/* Follows the process table, and uses PROCESS_SLOT_WAITS. NULL when out of memory. */
struct open_waits *open_waits__new(const struct pipeline_parts *parts,
				   struct thread_listing *listing);
void open_waits__free(struct open_waits *table); /* accepts NULL; the process table must be empty */

/* Takes a RECORD_WAIT or a RECORD_WAIT_STACK. */
void open_waits__add_record(struct open_waits *table, const struct record_header *record,
			    size_t bytes);
/* Claims the waits that go on and began before a time, and notes which claimed ones still do. */
void open_waits__claim(struct open_waits *table, uint64_t before_ns);
/* Reads up to `most` stacks of claimed waits, those that have none first. */
void open_waits__read_stacks(struct open_waits *table, size_t most);
/* Gives profiles each claimed wait's share up to a window's end. */
void open_waits__count(struct open_waits *table, uint64_t until_ns);
/* Gives timelines the process's claimed waits so far, unless they have them up to needed_ns. */
void open_waits__outline(struct open_waits *table, struct process *process, uint64_t needed_ns);

/* Timelines get short waits only from a process that is captured. */
void open_waits__set_captured(struct process *process, bool captured);
bool open_waits__is_captured(const struct process *process);

#endif
