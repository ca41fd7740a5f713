/* recording.h - one capture's timeline on this node, sent as chunks per job. Main thread only. */
#ifndef LOCKSTEP_RECORDING_H
#define LOCKSTEP_RECORDING_H

#include "agent/profiles/recorder.h"

struct recording;

/* start_ns is monotonic. first_chunk is 0 unless it continues an earlier one. NULL when out of
 * memory. */
struct recording *recording__new(struct pool *pool, struct outbox *outbox, const char *capture,
				 uint64_t start_ns, uint32_t first_chunk);
void recording__free(struct recording *recording); /* accepts NULL; does not finish */

/* Keeps the event whatever its time and flags: the caller chooses. Full chunks are sent at once. */
void recording__add(struct recording *recording, const struct event *event);
/* Gives a job, from the pool, a last chunk even if it has no events. */
void recording__open_job(struct recording *recording, const char *job);
/* job is from the pool; NULL counts the loss for every job in the recording. */
void recording__lose(struct recording *recording, const char *job, enum loss loss, uint64_t count);
/* Sends what is waiting. */
void recording__flush(struct recording *recording, uint64_t now_ns);
/* Sends each job's last chunk. Nothing may be added afterwards. */
void recording__finish(struct recording *recording, uint64_t end_ns);

struct recording_size {
	uint64_t events;        /* added */
	uint64_t chunks, bytes; /* sent */
};

struct recording_size recording__size(const struct recording *recording);

#endif
