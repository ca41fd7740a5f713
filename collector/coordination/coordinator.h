/*
 * coordinator.h - the collector's part in captures: it takes statuses, sends assignments and closes
 * captures. All that it knows is in the store, so a restart loses nothing. Ingestion's thread only.
 */
#ifndef LOCKSTEP_COORDINATOR_H
#define LOCKSTEP_COORDINATOR_H

#include "collector/ingest/ingest.h"
#include "common/kafka.h"

struct coordinator;

struct coordinator_options {
	const char *data_dir;
	const struct kafka_options *kafka;
	uint64_t patience_ns; /* for an answer or a chunk that is due */
};

/* Sets ingest->take_json, and uses its store. Returns 0, or -errno after logging the cause. */
int coordinator__new(const struct coordinator_options *options, struct ingest *ingest,
		     struct coordinator **out);
void coordinator__free(struct coordinator *coordinator); /* accepts NULL */

int coordinator__fd(const struct coordinator *coordinator); /* to poll; may be -1 */
/*
 * Call it outside a transaction. Deadlines count only when the source is `caught_up`, since an
 * answer may be waiting there. Returns the milliseconds until the next call, at most 1,000.
 */
int coordinator__tick(struct coordinator *coordinator, bool caught_up);

#endif
