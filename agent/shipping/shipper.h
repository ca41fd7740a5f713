/*
 * shipper.h - takes the agent's messages into the spool and, on a thread of its own, from there to
 * Kafka. Without brokers it only spools, and the collector reads the spool. Call it from one
 * thread.
 */
#ifndef LOCKSTEP_SHIPPER_H
#define LOCKSTEP_SHIPPER_H

#include "common/kafka.h"
#include "common/losses.h"

struct shipper_options {
	const char *data_dir;
	uint64_t spool_bytes;
	const struct kafka_options *kafka; /* must outlive the shipper */
	uint64_t flush_ns; /* how long shipper__free() waits for the broker; 0 means 20 s */
};

struct shipper;

/*
 * Starts with what an earlier run left in the spool. It does not wait for a broker. Returns 0, or
 * -errno after logging the cause. The caller owns *out, set only on success.
 */
int shipper__new(const struct shipper_options *options, struct shipper **out);
/*
 * Sends what it can within flush_ns, or within 3 s while no broker is reachable. The rest stays in
 * the spool for the next run. Accepts NULL.
 */
void shipper__free(struct shipper *shipper);

/*
 * A message_sink whose context is the shipper. It never waits for the network. Returns 0 once the
 * message is in the spool. Otherwise it warns and returns -errno, and the caller counts the loss.
 */
int shipper__send(void *shipper, enum topic topic, const char *key, const void *data, size_t bytes);

/*
 * Messages lost after shipper__send() took them, since the last call for that `loss`:
 * LOSS_MESSAGES_DAMAGED or LOSS_MESSAGES_REJECTED. It is 0 for any other.
 */
uint64_t shipper__take_lost(struct shipper *shipper, enum loss loss);

struct shipper_state {
	uint64_t spool_bytes;            /* on disk now */
	uint64_t spooled_bytes, dropped; /* since the start; the second counts messages */
	uint64_t delay_ns;               /* for which messages have waited and none has been sent */
};

struct shipper_state shipper__state(struct shipper *shipper);

#endif
