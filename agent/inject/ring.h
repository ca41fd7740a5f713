/*
 * ring.h - the layout of a ring that liblockstep.so writes and the agent reads.
 *
 * A ring is a memfd named RING_NAME_PREFIX plus its topic, sealed against shrinking and growing.
 * The agent finds it in /proc/PID/fd and maps it shared; its mapping outlives the process. It holds
 * a header, a table of names and the records. The workload can write every byte, so a reader copies
 * before it checks, and keeps its own copy of the geometry and of the tail.
 *
 * Any thread writes a record: it advances `head` by compare-and-swap, stores `size`, fills the body
 * and last stores `kind` (release). A record never wraps: RING_PADDING fills the end of the area.
 * The one reader loads `kind` at `tail` (acquire) and stops at 0. Otherwise it copies the record,
 * ZEROES its bytes and advances `tail` (release). Once the process is dead, it may skip a record
 * that has a size and no kind. It skips kinds that it does not know, and records may grow at the
 * end.
 *
 * The doorbell is an executable mapping of the first page. It is never run: the kernel reports it
 * to the agent, which so wakes up and finds the ring without polling.
 *
 * Times are CLOCK_MONOTONIC nanoseconds. Process and thread ids are the workload's own view.
 */
#ifndef LOCKSTEP_INJECT_RING_H
#define LOCKSTEP_INJECT_RING_H

#include <stdint.h>

#define RING_NAME_PREFIX "lockstep-" /* the link reads "/memfd:lockstep-gpu (deleted)" */
#define RING_PATH_PREFIX "/memfd:" RING_NAME_PREFIX
#define RING_MAGIC 0x474e495250545334ULL /* stored last: a ring without it is not ready yet */
#define RING_VERSION 1
#define RING_HEADER_BYTES 4096
#define RING_ALIGNMENT 8
#define RING_MAX_RECORD_BYTES 4096
#define RING_MAX_NAME_BYTES 16384 /* with its NUL; longer names are cut */
#define RING_TOPIC_WORDS 16

/* Counters that only grow. */
enum ring_counter {
	RING_LOST_RECORDS, /* the ring was full */
	RING_LOST_NAMES,   /* the table was full, so a record has the name 0 */
	RING_FIRST_TOPIC_COUNTER,
};

struct ring_header {
	/* Written once. */
	uint64_t magic;
	uint32_t version;
	uint32_t pid; /* a forked child drops its parent's ring and makes its own */
	/* A name is the offset of a C string in this table. It never changes, and 0 means none. */
	uint32_t names_offset, names_bytes;
	uint32_t data_offset, data_bytes; /* data_bytes is a power of two */
	uint8_t reserved0[32];

	/* Bytes ever reserved, and ever consumed. A new reader goes on from `tail`. */
	uint64_t head;
	uint8_t reserved1[56];
	uint64_t tail;
	uint8_t reserved2[56];

	/* Written by the agent. */
	/*
	 * The lease: the library records until this time, and 0 stops it. The agent keeps it a few
	 * seconds ahead at most, so the library goes dormant by itself when the agent dies.
	 */
	uint64_t lease_ns;
	/*
	 * After changing the controls, the agent adds 1 and calls FUTEX_WAKE (not the private kind)
	 * on this word. Merely extending a running lease needs neither. Nonzero means "an agent
	 * came".
	 */
	uint32_t wake;
	uint32_t reserved3;
	uint32_t controls[RING_TOPIC_WORDS];
	uint8_t reserved4[48];

	/* Written by the library. */
	uint32_t woken; /* the value of `wake` that it has finished acting on */
	uint32_t reserved5;
	uint32_t status[RING_TOPIC_WORDS];
	uint64_t counters[RING_TOPIC_WORDS];
};

#define RING_PADDING 1
#define RING_FIRST_TOPIC_KIND 2

struct ring_record {
	uint32_t size; /* with this header; a multiple of RING_ALIGNMENT */
	uint32_t kind; /* 0 while it is being written */
};

_Static_assert(sizeof(struct ring_header) == 520, "the header is a shared format");

#endif
