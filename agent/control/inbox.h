/* inbox.h - brings requests from the control topic, or from the data directory. Main thread only.
 */
#ifndef LOCKSTEP_INBOX_H
#define LOCKSTEP_INBOX_H

#include "common/kafka.h"
#include "common/mailbox.h"

struct inbox;

/* It does not wait for a broker. Returns 0, or -errno after logging the cause. */
int inbox__open(const struct kafka_options *kafka, const char *data_dir, struct inbox **out);
void inbox__free(struct inbox *inbox); /* accepts NULL */
/* Readable when there may be something to take. */
int inbox__fd(const struct inbox *inbox);
/* Returns true if it left some for another call, so that a long topic does not hold the caller. */
bool inbox__take(struct inbox *inbox, request_receiver receive, void *context);

#endif
