/*
 * expiries.h - notes where Kafka deleted messages that the consumer group had not read. A gap in
 * sequence numbers shows that only for an agent that goes on sending. librdkafka skips ahead by
 * itself, and tells of it only in its log.
 */
#ifndef LOCKSTEP_EXPIRIES_H
#define LOCKSTEP_EXPIRIES_H

#include <pthread.h>
#include <stdbool.h>

struct store;

struct expiries {
	pthread_mutex_t lock;
	char origin[512]; /* of the latest that is not recorded yet, or "" */
};

/* Takes a line of librdkafka's log, on any thread. Returns whether it told of an expiry. */
bool expiries__notice(struct expiries *expiries, const char *facility, const char *text);
/* Lists it among the messages set aside, which queries mention. Returns 0 or -errno. */
int expiries__record(struct expiries *expiries, struct store *store);

#endif
