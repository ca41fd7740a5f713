/*
 * producer.h - one Kafka producer and the spool entries that it has in flight. After any failure
 * that resending may cure, it is replaced, and the spool is read again. One thread per handle.
 */
#ifndef LOCKSTEP_PRODUCER_H
#define LOCKSTEP_PRODUCER_H

#include "common/kafka.h"
#include "common/spool.h"

struct producer;

struct producer_progress {
	size_t finished;           /* entries, in order, that need no more sending */
	struct spool_position end; /* of the last of them */
	size_t rejected;           /* those among them that Kafka will never take */
	size_t in_flight;
	bool unreachable; /* every broker was down, and none has taken a message since */
	bool failed;      /* replace the producer */
};

/*
 * Writes to the eventfd `wake_fd` when producer__poll() has news. `options` must outlive it.
 * Returns 0, or -errno after logging. The caller owns *out, set only on success.
 */
int producer__new(const struct kafka_options *options, int wake_fd, struct producer **out);
void producer__free(struct producer *producer); /* abandons what is in flight; accepts NULL */

bool producer__has_room(const struct producer *producer);
/* Copies the entry. Needs room. producer__poll() tells how it went. */
void producer__send(struct producer *producer, const struct spool_entry *entry);
/* Reports what has happened since the last call, without waiting. */
struct producer_progress producer__poll(struct producer *producer);

#endif
