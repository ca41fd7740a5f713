/* listing.h - lists threads, and reads the stack of one that is off the CPU. Main thread only. */
#ifndef LOCKSTEP_WAITS_LISTING_H
#define LOCKSTEP_WAITS_LISTING_H

#include "agent/pipeline.h"
#include "bpf/waits_records.h"

struct thread_listing;

/* `snapshot` is NULL unless the thread is described. Both are valid only during the call. */
typedef void (*thread_visitor)(void *context, const struct listed_thread *thread,
			       const struct stack_snapshot *snapshot);

/* Joins the loop, and works from its start on. NULL when out of memory. */
struct thread_listing *thread_listing__new(const struct pipeline_parts *parts);
void thread_listing__free(struct thread_listing *listing); /* accepts NULL */

/* claim_before_ns is for LISTING_WAITS. Returns 0, or -errno after logging the cause. */
int thread_listing__visit(struct thread_listing *listing, enum listing_mode mode,
			  uint64_t claim_before_ns, thread_visitor visit, void *context);

/* The whole stack of a described thread, from the pool. NULL if it has run since it was listed. */
const struct stack *thread_listing__read_stack(struct thread_listing *listing,
					       struct process *process,
					       const struct listed_thread *thread,
					       const struct stack_snapshot *snapshot);

/* The thread that a header names, from the pool. NULL when out of memory. */
const struct thread *thread_listing__thread(struct thread_listing *listing,
					    const struct process *process,
					    const struct record_header *header);

#endif
