#include "agent/shipping/producer.h"

#include <errno.h>
#include <string.h>

#include "common/log.h"

/* The backlog belongs in the spool, so little of it is in memory. */
#define MAX_FLIGHTS 256
#define MAX_FLIGHT_BYTES (4 << 20)

static const char *const defaults[] = {
	"enable.idempotence=true",
	"message.timeout.ms=0",
	"partitioner=murmur2_random", /* as Java clients place a key */
	NULL,
};

enum flight_state {
	FLIGHT_PENDING,
	FLIGHT_DELIVERED,
	FLIGHT_REJECTED
};

struct flight {
	enum flight_state state;
	enum topic topic;
	size_t bytes;
	struct spool_position end;
};

struct producer {
	const struct kafka_options *options;
	rd_kafka_t *client;
	rd_kafka_queue_t *events;
	struct flight flights[MAX_FLIGHTS]; /* a ring, in the spool's order */
	size_t first, count, bytes;
	size_t max_count, max_bytes; /* low enough that librdkafka's queue is never full */
	bool unreachable, failed;
};

static void settle(struct producer *producer, struct flight *flight, rd_kafka_resp_err_t error)
{
	char topic[KAFKA_TOPIC_BYTES];

	kafka__topic_name(producer->options, flight->topic, topic);
	switch (error) {
	case RD_KAFKA_RESP_ERR_NO_ERROR:
		flight->state = FLIGHT_DELIVERED;
		if (producer->unreachable)
			log_info("Kafka is reachable again");
		producer->unreachable = false;
		break;
	case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
	case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
	case RD_KAFKA_RESP_ERR_INVALID_RECORD:
		flight->state = FLIGHT_REJECTED;
		log_warn_limited(
			"dropped a message of %zu bytes for %s (%s); the topic's "
			"max.message.bytes and our message.max.bytes must be at least 1000000",
			flight->bytes, topic, rd_kafka_err2str(error));
		break;
	case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
		if (!producer->failed)
			log_warn_limited(
				"cannot send to %s, since this node's clock is too far from "
				"the broker's; messages wait in the spool. Set the clock",
				topic);
		producer->failed = true;
		break;
	default:
		if (!producer->failed)
			log_warn_limited(
				"cannot send to %s (%s); messages wait in the spool. Check "
				"that the topic exists and that this agent may write to it",
				topic, rd_kafka_err2str(error));
		producer->failed = true;
	}
}

static void on_delivery(rd_kafka_t *client UNUSED, const rd_kafka_message_t *message, void *opaque)
{
	settle(opaque, message->_private, message->err);
}

static void on_error(rd_kafka_t *client, int error, const char *reason, void *opaque)
{
	struct producer *producer = opaque;

	producer->unreachable |= error == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
	producer->failed |= error == RD_KAFKA_RESP_ERR__FATAL;
	kafka__report_error(client, error, reason, NULL);
}

static size_t get_number(const rd_kafka_conf_t *conf, const char *name)
{
	char text[32] = "";
	size_t bytes = sizeof(text);

	rd_kafka_conf_get(conf, name, text, &bytes);
	return strtoull(text, NULL, 10);
}

static void set_limits(struct producer *producer, const rd_kafka_conf_t *conf)
{
	size_t count = get_number(conf, "queue.buffering.max.messages");
	size_t bytes = get_number(conf, "queue.buffering.max.kbytes") << 10;

	producer->max_count = count ? MIN(count, MAX_FLIGHTS) : MAX_FLIGHTS;
	producer->max_bytes = MIN(bytes - MIN(bytes, SPOOL_MAX_DATA_BYTES), MAX_FLIGHT_BYTES);
}

int producer__new(const struct kafka_options *options, int wake_fd, struct producer **out)
{
	static const uint64_t one = 1;
	struct producer *producer = calloc(1, sizeof(*producer));
	rd_kafka_conf_t *conf;
	int err = producer ? kafka__configure(options, defaults, &conf) : -ENOMEM;

	if (!err) {
		producer->options = options;
		set_limits(producer, conf);
		rd_kafka_conf_set_opaque(conf, producer);
		rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
		rd_kafka_conf_set_error_cb(conf, on_error);
		/* The spool is emptied by reports of success, whatever the user has set. */
		rd_kafka_conf_set(conf, "delivery.report.only.error", "false", NULL, 0);
		err = kafka__start(RD_KAFKA_PRODUCER, conf, &producer->client);
	}
	if (err) {
		free(producer);
		return err;
	}
	producer->events = rd_kafka_queue_get_main(producer->client);
	rd_kafka_queue_io_event_enable(producer->events, wake_fd, &one, sizeof(one));
	*out = producer;
	return 0;
}

void producer__free(struct producer *producer)
{
	if (!producer)
		return;
	rd_kafka_queue_io_event_enable(producer->events, -1, NULL, 0);
	rd_kafka_queue_destroy(producer->events);
	producer->failed = true; /* the purged messages are no news */
	rd_kafka_purge(producer->client, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
	rd_kafka_poll(producer->client, 0);
	rd_kafka_destroy(producer->client);
	free(producer);
}

bool producer__has_room(const struct producer *producer)
{
	return !producer->failed && producer->count < producer->max_count &&
	       producer->bytes <= producer->max_bytes;
}

void producer__send(struct producer *producer, const struct spool_entry *entry)
{
	struct flight *flight =
		&producer->flights[(producer->first + producer->count) % MAX_FLIGHTS];
	char topic[KAFKA_TOPIC_BYTES];
	rd_kafka_resp_err_t error;

	*flight = (struct flight){ FLIGHT_PENDING, entry->topic, entry->bytes, entry->end };
	producer->count++;
	producer->bytes += entry->bytes;
	error = rd_kafka_producev(
		producer->client,
		RD_KAFKA_V_TOPIC(kafka__topic_name(producer->options, entry->topic, topic)),
		RD_KAFKA_V_KEY(entry->key, strlen(entry->key)),
		RD_KAFKA_V_VALUE((void *)entry->data, entry->bytes),
		RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_OPAQUE(flight),
		RD_KAFKA_V_END);
	if (error == RD_KAFKA_RESP_ERR__QUEUE_FULL && producer->count == 1)
		error = RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE; /* for the whole queue */
	if (error)
		settle(producer, flight, error);
}

struct producer_progress producer__poll(struct producer *producer)
{
	struct producer_progress progress = { 0 };

	while (rd_kafka_poll(producer->client, 0) > 0)
		;
	while (producer->count && producer->flights[producer->first].state != FLIGHT_PENDING) {
		const struct flight *flight = &producer->flights[producer->first];

		progress.finished++;
		progress.rejected += flight->state == FLIGHT_REJECTED;
		progress.end = flight->end;
		producer->bytes -= flight->bytes;
		producer->first = (producer->first + 1) % MAX_FLIGHTS;
		producer->count--;
	}
	progress.in_flight = producer->count;
	progress.unreachable = producer->unreachable;
	progress.failed = producer->failed;
	return progress;
}
