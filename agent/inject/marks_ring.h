/*
 * marks_ring.h - the ring (ring.h) of steps, actions and a process's own captures.
 *
 * The library makes it at the first call. It rings the doorbell then, at a thread's first mark, at
 * a start or a stop, and when the ring is a quarter full; in between, the agent need not hurry.
 * Records are written under one lock, so they are in the order of their times.
 */
#ifndef LOCKSTEP_INJECT_MARKS_RING_H
#define LOCKSTEP_INJECT_MARKS_RING_H

#include <inttypes.h>
#include <stdio.h>

#include "agent/inject/lockstep.h"
#include "agent/inject/ring.h"

#define MARKS_TOPIC "marks"
#define MARKS_MAX_OPEN 1024 /* actions; one more drops the oldest */
#define MARKS_MAX_METADATA 128
#define MARKS_MAX_TEXT_BYTES 16000 /* both strings of a record, without their NULs */
#define MARKS_MAX_RUN_BYTES 72
#define MARKS_NO_STEP UINT32_MAX
/* The agent reads often for this long after the doorbell, which is silent for half as long. */
#define MARKS_ATTENTION_NS 1000000000ULL

/* Beside LOCKSTEP_WITH_STACK. The Python package serves these. */
enum marks_option {
	MARKS_RECORD_SHAPES = 1 << 1,
	MARKS_PROFILE_MEMORY = 1 << 2,
	MARKS_WITH_FLOPS = 1 << 3,
	MARKS_WITH_MODULES = 1 << 4,
};

enum marks_control {
	MARKS_CONTROL_JOB_LOW, /* a hash of the job's name */
	MARKS_CONTROL_JOB_HIGH,
	MARKS_CONTROL_RANK, /* signed */
	MARKS_CONTROL_PID,  /* as the agent sees it */
	MARKS_CONTROL_RECORDING,
	MARKS_CONTROL_HEARD,   /* the last start or stop that RECORDING takes into account */
	MARKS_CONTROL_OPTIONS, /* what a request wants of the package, from FIRST_STEP to END_STEP
				*/
	MARKS_CONTROL_FIRST_STEP,
	MARKS_CONTROL_END_STEP, /* the step after the last, or MARKS_NO_STEP */
};

enum marks_status {
	MARKS_STATUS_PACKAGE,  /* enum marks_package */
	MARKS_STATUS_SENDING,  /* runs of torch.profiler whose operators are still to come */
	MARKS_STATUS_UNSENT,   /* steps and actions in sums that the ring has not had room for */
	MARKS_STATUS_DOORBELL, /* changes when it rings; 0 if it does not work */
};

enum marks_package {
	MARKS_PACKAGE_ABSENT,
	MARKS_PACKAGE_IDLE,
	MARKS_PACKAGE_BUSY, /* it runs torch.profiler */
};

enum marks_counter {
	MARKS_LOST = RING_FIRST_TOPIC_COUNTER, /* in no record and no sum */
	MARKS_LOST_OPERATORS,
};

enum mark_kind {
	MARK_STEP = RING_FIRST_TOPIC_KIND, /* `number` is its index */
	MARK_BEGIN,                        /* of the action with the handle `number` */
	MARK_END,                          /* it repeats what MARK_BEGIN said */
	MARK_CANCEL,                       /* the action will have no end */
	/* `number` of them found the ring full. They took end_ns less start_ns in all. */
	MARK_STEP_SUM,
	MARK_ACTION_SUM,
	/* What is open has been unknown since start_ns. It is all repeated next. */
	MARK_RESET,
	MARK_START,    /* `number` counts starts and stops; `name` holds options; text: the run */
	MARK_STOP,     /* the same */
	MARK_METADATA, /* text: key and value */
	MARK_OPERATOR, /* text: name and JSON */
	MARK_OPERATORS_BEGIN, /* torch.profiler runs from start_ns, in step `number` */
	MARK_WARNING,         /* text: a sentence */
	MARK_TEXT,            /* a leading piece of the next record's text, from offset `number` */
};

struct mark {
	struct ring_record record;
	uint32_t tid, name;
	uint64_t number, start_ns, end_ns;
	/* The text is two strings, each with its NUL. Its last piece_bytes follow. */
	uint32_t text_bytes, piece_bytes;
};

_Static_assert(sizeof(struct mark) == 48, "a mark is a shared format");

#define MARKS_HASH_SEED 0xcbf29ce484222325ULL

/* FNV-1a of a text with its NUL; NULL counts as empty. The Python package has a copy. */
static inline uint64_t marks__hash(uint64_t hash, const char *text)
{
	const uint64_t prime = 0x100000001b3ULL;

	for (; text && *text; text++)
		hash = (hash ^ (unsigned char)*text) * prime;
	return hash * prime;
}

/* The agent supplies `job`, so no process can join the capture of another job. */
static inline void marks__capture_id(const char *run, uint64_t job,
				     char id[static LOCKSTEP_CAPTURE_ID_BYTES])
{
	snprintf(id, LOCKSTEP_CAPTURE_ID_BYTES, "%.*s-%016" PRIx64, MARKS_MAX_RUN_BYTES, run, job);
}

#endif
