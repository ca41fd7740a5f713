/*
 * timeline.h - what must be known of a capture before its events can be streamed: its processes and
 * their ids, its clocks, which collectives match, which launches join which device work, and the
 * spans that have to be sorted. Making it reads every chunk once. Its times are job time
 * (clocks.h).
 */
#ifndef LOCKSTEP_TIMELINE_H
#define LOCKSTEP_TIMELINE_H

#include "collector/analysis/catalog.h"
#include "collector/analysis/matching.h"
#include "collector/store/store.h"

struct correlations {
	uint64_t *items; /* sorted; one entry per event */
	size_t count, capacity;
};

/* A collective call, or all those that one kernel carried out. */
struct timeline_collective {
	const char *operation, *detail;
	int64_t sequence;
	uint64_t bytes;
};

struct timeline_process {
	const char *node, *name;
	const char *pod_namespace, *pod, *container; /* "" outside Kubernetes */
	uint32_t pid, world_size;
	int32_t rank;
	bool helper;
	bool imported;
	bool complete;      /* its share has arrived, whatever else is still being recorded */
	uint32_t trace_pid; /* its own pid unless another process or a device has that */
	VECTOR(const struct timeline_device *) devices;

	struct correlations launched, executed;
	struct correlations optional; /* launches that need not have device work */
	uint64_t flow_base, largest_correlation;
	uint64_t device_events, unlaunched; /* all of them, and those whose launch is missing */
	uint64_t unexecuted;                /* launches whose device work is missing */
	uint64_t repeated;                  /* launches that reuse a correlation */
	struct table properties; /* from a device's index to its event's detail, a const char * */
	uint64_t traced_ns;      /* for which its launches were traced */
	struct table transfers;  /* from correlation to struct timeline_collective */
	struct table metadata;   /* from key to const char * */
	struct table members;    /* likewise: the JSON of an imported file's top-level members */
	const struct node_clock *clock; /* NULL if its chunks have several */
};

/* One process's share of one GPU. */
struct timeline_device {
	const struct timeline_process *process;
	uint32_t index, trace_pid;
};

struct timeline_span {
	uint64_t start_ns, end_ns;
	const struct stack *stack; /* of a sample */
	const char *name;          /* a sample's action, or an action's own name */
	int64_t number;
	const struct node_clock *clock;
};

enum span_kind {
	SPAN_SAMPLE,
	SPAN_ACTION,
	SPAN_STEP,
	SPAN_KINDS,
};

struct timeline_spans {
	struct timeline_span *items; /* by start, the longer first */
	size_t count, capacity;
};

struct timeline_thread {
	const struct timeline_process *process;
	uint32_t tid;
	const char *name;
	struct timeline_spans spans[SPAN_KINDS];
};

/* One agent's part of the capture. */
struct timeline_sender {
	const char *node;
	const struct node_clock *clock;
	uint64_t start_ns, end_ns; /* in steady time */
	uint64_t chunks, highest_chunk;
	bool finished; /* its last chunk has arrived */
};

struct timeline {
	struct store_selection selection;
	int64_t rank; /* negative for all */
	struct catalog catalog;

	struct table processes; /* of struct timeline_process, by rank */
	struct table devices, threads, senders;
	struct table warnings;     /* the keys are sentences */
	uint64_t start_ns, end_ns; /* of the whole capture, whatever the rank */
	uint64_t base_ns;          /* a whole second, no later than any event */
	uint64_t unknown_events;   /* of kinds from a newer agent */
	uint64_t flows;            /* the highest id that timeline_process__flow() gives */

	const struct clocks *clocks; /* both are of the whole capture, whatever the rank */
	const struct matching *matching;
	struct clocks own_clocks;
	struct matching own_matching;
};

struct timeline_options {
	int64_t rank; /* negative for all */
	struct stack_view view;
	bool unaligned; /* leaves each node's times as its wall clock last read */
	/* A timeline of all ranks that outlives this one. Then only the rank's chunks are read. */
	const struct timeline *whole;
};

/* Keeps the selection's strings. Clear *out whatever it returns: 0 or -errno. */
int timeline__load(struct store *store, const struct store_selection *selection,
		   const struct timeline_options *options, struct timeline *out);
void timeline__clear(struct timeline *timeline);

/* For a second pass over the same chunks. The thread is NULL if it is of another rank. */
struct timeline_thread *timeline__thread(const struct timeline *timeline, const Wire__Batch *batch,
					 uint32_t thread_index);
struct timeline_device *timeline__device(const struct timeline *timeline,
					 const struct timeline_process *process, uint32_t index);

/* By the sender's clock. These cannot overflow, whatever the message says. */
uint64_t timeline__start_ns(const Wire__Batch *batch, const Wire__Event *event);
uint64_t timeline__end_ns(const Wire__Batch *batch, const Wire__Event *event);

/* A time of the batch, such as those above, in job time. */
static inline uint64_t timeline__job_ns(const struct node_clock *clock, const Wire__Batch *batch,
					uint64_t unix_ns)
{
	return node_clock__job_ns(clock, clock__steady_ns(batch, unix_ns));
}

#endif
