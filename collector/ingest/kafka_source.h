/*
 * kafka_source.h - messages from Kafka, in a consumer group. It creates missing topics first.
 * Call pump() at least once a second. Only close() waits for the broker, perhaps for minutes.
 */
#ifndef LOCKSTEP_KAFKA_SOURCE_H
#define LOCKSTEP_KAFKA_SOURCE_H

#include "collector/ingest/ingest.h"
#include "common/kafka.h"

struct kafka_source_options {
	struct kafka_options kafka;
	const char *group;  /* NULL for "PREFIX-collector" */
	int64_t partitions; /* of the topics that it creates */
};

/* `options` and `ingest` must outlive the source. Returns 0, or -errno after logging the cause. */
int kafka_source__open(const struct kafka_source_options *options, const struct ingest *ingest,
		       struct source **out);

#endif
