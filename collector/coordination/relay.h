/*
 * relay.h - passes the data directory's mailbox on to the control topic. Whoever sends a request
 * writes to the mailbox, and need not know whether there is a broker. One thread per handle.
 */
#ifndef LOCKSTEP_RELAY_H
#define LOCKSTEP_RELAY_H

#include "common/kafka.h"

struct relay;

/* Returns 0, or -errno after logging the cause. */
int relay__open(const struct kafka_options *kafka, const char *data_dir, struct relay **out);
void relay__free(struct relay *relay); /* accepts NULL; gives unsent requests a moment */

/* Call relay__pump() when this is readable, and at least once a second. */
int relay__fd(const struct relay *relay);
void relay__pump(struct relay *relay);

#endif
