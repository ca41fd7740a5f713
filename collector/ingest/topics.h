/* topics.h - creates the Kafka topics that are missing, without waiting for the broker. */
#ifndef LOCKSTEP_TOPICS_H
#define LOCKSTEP_TOPICS_H

#include "common/kafka.h"

/* Asks for all four. The answer, or a time-out, arrives on `queue`. Returns 0 or -ENOMEM. */
int topics__create(rd_kafka_t *kafka, const struct kafka_options *options, int partitions,
		   rd_kafka_queue_t *queue);
/* Logs what the answer says. Returns false if the request should be made again. */
bool topics__settled(rd_kafka_event_t *answer);

#endif
