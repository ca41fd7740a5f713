/* kafka.h - the Kafka options that the programs share, and clients made from them. Any thread. */
#ifndef LOCKSTEP_KAFKA_H
#define LOCKSTEP_KAFKA_H

#include <librdkafka/rdkafka.h>

#include "common/message.h"
#include "common/options.h"

#define KAFKA_TOPIC_BYTES 250 /* Kafka's longest name, and its NUL */

struct kafka_options {
	const char *brokers;         /* NULL: Kafka is not used */
	struct option_list settings; /* KEY=VALUE; the owner calls vector__free() */
	const char *config_file;     /* the same, one on each line */
	const char *secrets_dir;     /* a file for each setting, named by its key */
	const char *topic_prefix;
};

/* --brokers, --kafka, --kafka-config and the like, for a struct kafka_options. */
extern const struct option_row kafka_option_rows[];

/* Returns 0, or -EINVAL after explaining what is wrong with the options: wrong usage. */
int kafka__check_options(const struct kafka_options *options);

/*
 * Builds a configuration from `defaults` ("key=value", ending in NULL), then the file, the secrets
 * and --kafka. librdkafka's messages go to our log. An unreachable broker or a refused login gets
 * one warning a minute, provided that the client is polled. Values are never logged. The caller may
 * set the opaque pointer and further callbacks. Returns 0, or -errno after logging the cause.
 */
int kafka__configure(const struct kafka_options *options, const char *const *defaults,
		     rd_kafka_conf_t **out);
/* Always takes `conf`. End *out with rd_kafka_destroy(). Returns 0, or -EINVAL after logging. */
int kafka__start(rd_kafka_type_t type, rd_kafka_conf_t *conf, rd_kafka_t **out);

/* The error callback that kafka__configure() sets, for a caller's own callback to pass on to. */
void kafka__report_error(rd_kafka_t *client, int error, const char *reason, void *opaque);

/* Writes "PREFIX.SUFFIX" and returns `name`. */
const char *kafka__topic_name(const struct kafka_options *options, enum topic topic,
			      char name[KAFKA_TOPIC_BYTES]);

/* The log callback that kafka__configure() sets, for one that replaces it to call. */
void kafka__log(const rd_kafka_t *client, int level, const char *facility, const char *text);

#endif
