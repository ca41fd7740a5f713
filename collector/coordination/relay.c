#include "collector/coordination/relay.h"

#include <errno.h>
#include <string.h>

#include "common/log.h"
#include "common/mailbox.h"
#include "common/request.h"

#define FLUSH_MS 500

struct relay {
	struct mailbox *mailbox;
	rd_kafka_t *producer;
	char topic[KAFKA_TOPIC_BYTES];
};

static void report_delivery(rd_kafka_t *producer UNUSED, const rd_kafka_message_t *message,
			    void *opaque UNUSED)
{
	if (message->err)
		log_warn("the request '%.*s' did not reach the control topic: %s",
			 (int)message->key_len, message->key ? (const char *)message->key : "",
			 rd_kafka_err2str(message->err));
}

static int start_producer(struct relay *relay, const struct kafka_options *kafka)
{
	/* One at a time, so that a stop cannot overtake its start. A repeat is harmless. */
	static const char *const defaults[] = { "linger.ms=0",
						"max.in.flight=1",
						"message.timeout.ms=60000",
						"queue.buffering.max.kbytes=16384",
						"socket.keepalive.enable=true",
						"socket.nagle.disable=true",
						NULL };
	rd_kafka_conf_t *conf;
	int err = kafka__configure(kafka, defaults, &conf);

	if (err)
		return err;
	rd_kafka_conf_set_dr_msg_cb(conf, report_delivery);
	return kafka__start(RD_KAFKA_PRODUCER, conf, &relay->producer);
}

int relay__open(const struct kafka_options *kafka, const char *data_dir, struct relay **out)
{
	struct relay *relay = calloc(1, sizeof(*relay));
	int err;

	if (!relay)
		return -ENOMEM;
	kafka__topic_name(kafka, TOPIC_CONTROL, relay->topic);
	err = mailbox__open(data_dir, &relay->mailbox);
	if (err)
		log_error("cannot watch %s/control for requests: %s", data_dir, strerror(-err));
	err = err ?: start_producer(relay, kafka);
	if (err) {
		relay__free(relay);
		return err;
	}
	*out = relay;
	return 0;
}

void relay__free(struct relay *relay)
{
	if (!relay)
		return;
	if (relay->producer) {
		rd_kafka_flush(relay->producer, FLUSH_MS);
		rd_kafka_destroy(relay->producer);
	}
	mailbox__free(relay->mailbox);
	free(relay);
}

int relay__fd(const struct relay *relay)
{
	return mailbox__fd(relay->mailbox);
}

/* One that cannot be read goes out too: the agents refuse it where its sender will look. */
static void publish(void *context, const void *text, size_t bytes, uint64_t sent_ns)
{
	const struct relay *relay = context;
	struct request_error parsed;
	rd_kafka_resp_err_t err;

	request__free(request__parse(text, bytes, sent_ns, &parsed));
	err = rd_kafka_producev(
		relay->producer, RD_KAFKA_V_TOPIC(relay->topic), RD_KAFKA_V_PARTITION(0),
		RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
		RD_KAFKA_V_KEY(parsed.id, strlen(parsed.id)), RD_KAFKA_V_VALUE((void *)text, bytes),
		RD_KAFKA_V_TIMESTAMP((int64_t)(sent_ns / NS_PER_MS)), RD_KAFKA_V_END);
	if (err)
		log_warn("cannot send the request '%s' to %s: %s", parsed.id, relay->topic,
			 rd_kafka_err2str(err));
}

void relay__pump(struct relay *relay)
{
	mailbox__take(relay->mailbox, publish, relay);
	rd_kafka_poll(relay->producer, 0);
}
