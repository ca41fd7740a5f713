/*
 * writer.h - the writing end of a ring (ring.h), for any topic. Between open and abandon, every
 * call is safe on any thread, takes no lock, makes no system call and allocates nothing.
 */
#ifndef LOCKSTEP_INJECT_WRITER_H
#define LOCKSTEP_INJECT_WRITER_H

#include <stdbool.h>

#include "agent/inject/ring.h"

struct writer;

struct writer_options {
	const char *topic;
	uint32_t data_bytes;  /* a power of two */
	uint32_t names_bytes; /* a multiple of the page size */
	/* Copied into the header before a reader can see the ring. */
	uint32_t status[RING_TOPIC_WORDS];
};

/* Returns 0 or -errno. The ring lasts as long as the process. */
int writer__open(const struct writer_options *options, struct writer **out);
/* In a forked child: lets go of the parent's ring. Accepts NULL. */
void writer__abandon(struct writer *writer);

struct ring_header *writer__header(const struct writer *writer);
/* Wakes the agent. The exception: two system calls, one thread at a time. False if refused. */
bool writer__ring_doorbell(struct writer *writer);
void writer__count(struct writer *writer, unsigned int counter, uint64_t amount);

/* Copies a record whose size and kind are set. If the ring is full, counts it and returns false. */
bool writer__put(struct writer *writer, const struct ring_record *record);
/* The same, but may use the room that writer__put() leaves: for rare records that must arrive. */
bool writer__put_vital(struct writer *writer, const struct ring_record *record);

/* Returns the name for a text, adding it if new. NULL gives 0, as does a full table, counted. */
uint32_t writer__name(struct writer *writer, const char *text);

#endif
