/*
 * ring_reader.h - finds a ring of liblockstep.so (agent/inject/ring.h) through /proc and reads it.
 * The workload can write every byte of it, so nothing here trusts it. One thread per handle.
 */
#ifndef LOCKSTEP_RING_READER_H
#define LOCKSTEP_RING_READER_H

#include <stdbool.h>
#include <stddef.h>

#include "agent/inject/ring.h"

struct ring_reader;

/* The record is a private copy, valid during the call; record->size bytes can be read. */
typedef void (*ring_handler)(void *context, const struct ring_record *record);

/*
 * Maps the ring that process `pid`, which calls itself `own_pid`, made for a topic. The mapping
 * outlives the process. Returns 0, -ENOENT if there is none yet, -EPROTONOSUPPORT for another
 * version, -EBADMSG for an unsafe one, -EBUSY if another agent reads it, or another -errno.
 */
int ring_reader__find(uint32_t pid, uint32_t own_pid, const char *topic, struct ring_reader **out);
void ring_reader__free(struct ring_reader *reader); /* accepts NULL; ends the lease */

/*
 * Hands over the finished records, one ring's worth at most. Once the writer is gone, records that
 * it left unfinished are skipped. Returns how many were skipped, or -EBADMSG, then and ever after,
 * if the ring is damaged.
 */
int ring_reader__drain(struct ring_reader *reader, bool writer_gone, ring_handler handler,
		       void *context);

/* Copies a name, always with its NUL. Returns its length: 0 for none or for a bad offset. */
size_t ring_reader__name(const struct ring_reader *reader, uint32_t offset,
			 char name[static RING_MAX_NAME_BYTES]);
uint32_t ring_reader__status(const struct ring_reader *reader, unsigned int index);
/* By how much a counter grew since the last call for it. */
uint64_t ring_reader__take_count(struct ring_reader *reader, unsigned int index);

void ring_reader__control(struct ring_reader *reader, unsigned int index, uint32_t value);
void ring_reader__lease(struct ring_reader *reader, uint64_t until_ns);
/* Makes the library act on the controls and the lease. */
void ring_reader__wake(struct ring_reader *reader);
/* Whether it has finished acting on the last wake. */
bool ring_reader__obeyed(const struct ring_reader *reader);

#endif
