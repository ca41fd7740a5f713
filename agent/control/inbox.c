#include "agent/control/inbox.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"

#define MESSAGES_PER_CALL 256

struct inbox {
	struct mailbox *mailbox; /* or the rest */
	rd_kafka_t *client;
	rd_kafka_topic_t *topic;
	rd_kafka_queue_t *messages, *events;
	int wake_fd;
};

/*
 * Every agent reads the topic's one partition from its beginning, in no group: the machine knows
 * which requests it has run. A long fetch keeps thousands of idle agents light on the broker.
 */
static int follow_topic(struct inbox *inbox, const struct kafka_options *kafka)
{
	static const char *const defaults[] = { "fetch.wait.max.ms=10000",
						"queued.max.messages.kbytes=1024",
						"auto.offset.reset=earliest",
						"enable.auto.commit=false",
						"socket.keepalive.enable=true",
						/* The topic appears with the first collector. */
						"topic.metadata.refresh.interval.ms=10000", NULL };
	static const uint64_t one = 1;
	char name[KAFKA_TOPIC_BYTES];
	rd_kafka_conf_t *conf;
	int err = kafka__configure(kafka, defaults, &conf);

	if (!err)
		err = kafka__start(RD_KAFKA_CONSUMER, conf, &inbox->client);
	if (err)
		return err;
	inbox->wake_fd = eventfd(1, EFD_NONBLOCK | EFD_CLOEXEC);
	inbox->topic = rd_kafka_topic_new(inbox->client,
					  kafka__topic_name(kafka, TOPIC_CONTROL, name), NULL);
	if (inbox->wake_fd < 0 || !inbox->topic) {
		log_error("cannot follow %s: %s", name, strerror(errno));
		return -EIO;
	}
	inbox->messages = rd_kafka_queue_new(inbox->client);
	inbox->events = rd_kafka_queue_get_main(inbox->client);
	rd_kafka_queue_io_event_enable(inbox->messages, inbox->wake_fd, &one, sizeof(one));
	rd_kafka_queue_io_event_enable(inbox->events, inbox->wake_fd, &one, sizeof(one));
	if (rd_kafka_consume_start_queue(inbox->topic, 0, RD_KAFKA_OFFSET_BEGINNING,
					 inbox->messages)) {
		log_error("cannot follow %s: %s", name, rd_kafka_err2str(rd_kafka_last_error()));
		return -EIO;
	}
	return 0;
}

int inbox__open(const struct kafka_options *kafka, const char *data_dir, struct inbox **out)
{
	struct inbox *inbox = calloc(1, sizeof(*inbox));
	int err;

	if (!inbox)
		return -ENOMEM;
	inbox->wake_fd = -1;
	err = kafka->brokers ? follow_topic(inbox, kafka)
			     : mailbox__open(data_dir, &inbox->mailbox);
	if (err && !kafka->brokers)
		log_error("cannot watch %s/control for requests: %s", data_dir, strerror(-err));
	if (err) {
		inbox__free(inbox);
		return err;
	}
	*out = inbox;
	return 0;
}

static void close_queue(rd_kafka_queue_t *queue)
{
	rd_kafka_queue_io_event_enable(queue, -1, NULL, 0);
	rd_kafka_queue_destroy(queue);
}

void inbox__free(struct inbox *inbox)
{
	if (!inbox)
		return;
	mailbox__free(inbox->mailbox);
	if (inbox->messages) {
		rd_kafka_consume_stop(inbox->topic, 0);
		close_queue(inbox->messages);
		close_queue(inbox->events);
	}
	if (inbox->topic)
		rd_kafka_topic_destroy(inbox->topic);
	if (inbox->client)
		rd_kafka_destroy(inbox->client);
	if (inbox->wake_fd >= 0)
		close(inbox->wake_fd);
	free(inbox);
}

int inbox__fd(const struct inbox *inbox)
{
	return inbox->mailbox ? mailbox__fd(inbox->mailbox) : inbox->wake_fd;
}

static void deliver(const rd_kafka_message_t *message, request_receiver receive, void *context)
{
	int64_t sent_ms = rd_kafka_message_timestamp(message, NULL);

	switch (message->err) {
	case RD_KAFKA_RESP_ERR_NO_ERROR:
		receive(context, message->payload, message->len,
			sent_ms > 0 ? (uint64_t)sent_ms * NS_PER_MS : clock__unix_ns());
		break;
	case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
	case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
	case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
		log_debug("the control topic does not exist until a collector creates it");
		break;
	default:
		log_warn_limited("cannot read the control topic: %s",
				 rd_kafka_message_errstr(message));
	}
}

bool inbox__take(struct inbox *inbox, request_receiver receive, void *context)
{
	eventfd_t wakes;

	if (inbox->mailbox) {
		mailbox__take(inbox->mailbox, receive, context);
		return false;
	}
	eventfd_read(inbox->wake_fd, &wakes);
	while (rd_kafka_poll(inbox->client, 0) > 0)
		;
	for (int i = 0; i < MESSAGES_PER_CALL; i++) {
		rd_kafka_message_t *message = rd_kafka_consume_queue(inbox->messages, 0);

		if (!message)
			return false;
		deliver(message, receive, context);
		rd_kafka_message_destroy(message);
	}
	return true;
}
