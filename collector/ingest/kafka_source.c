#include "collector/ingest/kafka_source.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "collector/ingest/expiries.h"
#include "collector/ingest/topics.h"
#include "common/clock.h"
#include "common/log.h"

#define CREATE_RETRY_NS NS_PER_S
#define METADATA_TIMEOUT_MS 1000
#define ORIGIN_BYTES (KAFKA_TOPIC_BYTES + 64)

enum stage {
	STAGE_TO_CREATE,
	STAGE_CREATING,
	STAGE_SUBSCRIBED,
};

struct kafka_source {
	struct source source;
	const struct kafka_source_options *options;
	const struct ingest *ingest;
	rd_kafka_t *kafka;
	rd_kafka_queue_t *consumer_queue, *admin_queue;
	char topics[TOPIC_COUNT][KAFKA_TOPIC_BYTES];
	struct expiries expiries;
	enum stage stage;
	uint64_t create_at_ns;
	int assigned; /* partitions of the profiles topic; -1 once that has been checked */
	/* Fetched, and kept until a commit has stored them. */
	rd_kafka_message_t *held[INGEST_MAX_MESSAGES];
	char origins[INGEST_MAX_MESSAGES][ORIGIN_BYTES];
	size_t held_count;
};

static int subscribe(struct kafka_source *s)
{
	rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(TOPIC_COUNT);
	rd_kafka_resp_err_t err;

	for (int topic = 0; topic < TOPIC_COUNT; topic++)
		rd_kafka_topic_partition_list_add(list, s->topics[topic], RD_KAFKA_PARTITION_UA);
	err = rd_kafka_subscribe(s->kafka, list);
	rd_kafka_topic_partition_list_destroy(list);
	if (err) {
		log_warn_limited("cannot subscribe to %s: %s", s->topics[0], rd_kafka_err2str(err));
		return -EIO;
	}
	s->stage = STAGE_SUBSCRIBED;
	return 0;
}

static int prepare_topics(struct kafka_source *s)
{
	rd_kafka_event_t *answer;
	bool settled;
	int err;

	if (s->stage == STAGE_TO_CREATE && clock__monotonic_ns() >= s->create_at_ns) {
		err = topics__create(s->kafka, &s->options->kafka, (int)s->options->partitions,
				     s->admin_queue);
		if (err)
			return err;
		s->stage = STAGE_CREATING;
	}
	answer = rd_kafka_queue_poll(s->admin_queue, 0);
	if (!answer)
		return 0;
	settled = topics__settled(answer);
	rd_kafka_event_destroy(answer);
	s->stage = STAGE_TO_CREATE;
	s->create_at_ns = clock__monotonic_ns() + CREATE_RETRY_NS;
	return settled ? subscribe(s) : 0;
}

/* Does what librdkafka would do without a callback, and notes our share. */
static void on_rebalance(rd_kafka_t *kafka, rd_kafka_resp_err_t event,
			 rd_kafka_topic_partition_list_t *list, void *context)
{
	bool gain = event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
	struct kafka_source *s = context;
	rd_kafka_topic_partition_list_t *all;

	if (strcmp(rd_kafka_rebalance_protocol(kafka) ?: "", "COOPERATIVE") != 0)
		rd_kafka_assign(kafka, gain ? list : NULL);
	else
		rd_kafka_error_destroy(gain ? rd_kafka_incremental_assign(kafka, list)
					    : rd_kafka_incremental_unassign(kafka, list));
	s->assigned = -1;
	if (!gain || rd_kafka_assignment(kafka, &all))
		return;
	s->assigned = 0;
	for (int i = 0; i < all->cnt; i++)
		s->assigned += !strcmp(all->elems[i].topic, s->topics[TOPIC_PROFILES]);
	/* A topic that was just created joins the assignment a moment after the others. */
	if (all->cnt && !s->assigned)
		s->assigned = -1;
	rd_kafka_topic_partition_list_destroy(all);
}

static void on_log(const rd_kafka_t *kafka, int level, const char *facility, const char *text)
{
	struct kafka_source *s = rd_kafka_opaque(kafka);

	if (expiries__notice(&s->expiries, facility, text))
		eventfd_write(s->source.fd, 1);
	else
		kafka__log(kafka, level, facility, text);
}

static void warn_if_shared(struct kafka_source *s)
{
	const struct rd_kafka_metadata *metadata;
	rd_kafka_topic_t *topic = rd_kafka_topic_new(s->kafka, s->topics[TOPIC_PROFILES], NULL);

	if (topic && !rd_kafka_metadata(s->kafka, 0, topic, &metadata, METADATA_TIMEOUT_MS)) {
		if (metadata->topic_cnt && s->assigned < metadata->topics[0].partition_cnt)
			log_warn(
				"another collector is in this consumer group, so this one gets %d "
				"of the %d partitions of %s, and each store lacks the other's "
				"data; stop one, or give it a --group of its own, or give both one "
				"--database",
				s->assigned, metadata->topics[0].partition_cnt,
				s->topics[TOPIC_PROFILES]);
		rd_kafka_metadata_destroy(metadata);
		s->assigned = -1;
	}
	if (topic)
		rd_kafka_topic_destroy(topic);
}

static void fetch(struct kafka_source *s)
{
	size_t bytes = 0;

	while (s->held_count < INGEST_MAX_MESSAGES && bytes < INGEST_MAX_BYTES) {
		rd_kafka_message_t *message = rd_kafka_consumer_poll(s->kafka, 0);

		if (!message)
			return;
		if (!message->err) {
			s->held[s->held_count++] = message;
			bytes += message->len;
			continue;
		}
		/* A topic that was just created is unknown to some brokers for a moment. */
		if (message->err != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
		    clock__monotonic_ns() > s->create_at_ns)
			log_warn_limited("kafka: %s", rd_kafka_message_errstr(message));
		rd_kafka_message_destroy(message);
	}
}

static struct ingest_message describe(const struct kafka_source *s,
				      const rd_kafka_message_t *record, char origin[ORIGIN_BYTES])
{
	const char *name = rd_kafka_topic_name(record->rkt);
	int64_t sent_ms = rd_kafka_message_timestamp(record, NULL);
	struct ingest_message message = { TOPIC_PROFILES, origin, record->payload, record->len,
					  sent_ms > 0 ? (uint64_t)sent_ms * NS_PER_MS : 0 };

	for (int topic = 0; topic < TOPIC_COUNT; topic++)
		if (!strcmp(name, s->topics[topic]))
			message.topic = topic;
	snprintf(origin, ORIGIN_BYTES, "%s partition %" PRId32 " offset %" PRId64, name,
		 record->partition, record->offset);
	return message;
}

static void release_held(struct kafka_source *s)
{
	while (s->held_count)
		rd_kafka_message_destroy(s->held[--s->held_count]);
}

static int store_held(struct kafka_source *s)
{
	struct ingest_message messages[INGEST_MAX_MESSAGES];
	int err;

	for (size_t i = 0; i < s->held_count; i++)
		messages[i] = describe(s, s->held[i], s->origins[i]);
	err = ingest__take_all(s->ingest, messages, s->held_count);
	if (err)
		return err == -EAGAIN ? 0 : err;
	/* This fails for a partition that has moved on, which only means a replay. */
	for (size_t i = 0; i < s->held_count; i++)
		rd_kafka_offset_store(s->held[i]->rkt, s->held[i]->partition, s->held[i]->offset);
	release_held(s);
	return 0;
}

static void free_queue(rd_kafka_queue_t *queue)
{
	if (!queue)
		return;
	rd_kafka_queue_io_event_enable(queue, -1, NULL, 0);
	rd_kafka_queue_destroy(queue);
}

static void stop_client(struct kafka_source *s)
{
	release_held(s);
	if (!s->kafka)
		return;
	rd_kafka_consumer_close(s->kafka); /* commits the stored offsets */
	free_queue(s->consumer_queue);
	free_queue(s->admin_queue);
	rd_kafka_destroy(s->kafka);
	s->kafka = NULL;
	s->stage = STAGE_TO_CREATE;
	s->assigned = -1;
}

static int start_client(struct kafka_source *s)
{
	const struct kafka_source_options *options = s->options;
	char group[KAFKA_TOPIC_BYTES + 32];
	const char *const defaults[] = {
		group,
		"auto.offset.reset=earliest",
		"auto.commit.interval.ms=1000",
		/* How long a restart waits for the partitions of a collector that was killed. */
		"session.timeout.ms=10000",
		"topic.metadata.refresh.interval.ms=5000",
		"queued.max.messages.kbytes=32768",
		"socket.keepalive.enable=true",
		NULL,
	};
	rd_kafka_conf_t *conf;
	int err;

	snprintf(group, sizeof(group), "group.id=%s%s",
		 options->group ?: options->kafka.topic_prefix, options->group ? "" : "-collector");
	err = kafka__configure(&options->kafka, defaults, &conf);
	if (err)
		return err;
	/* Not a default, because any other value loses messages in a crash. */
	rd_kafka_conf_set(conf, "enable.auto.offset.store", "false", NULL, 0);
	rd_kafka_conf_set_opaque(conf, s);
	rd_kafka_conf_set_log_cb(conf, on_log);
	rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
	return kafka__start(RD_KAFKA_CONSUMER, conf, &s->kafka);
}

static int watch_queues(struct kafka_source *s)
{
	const eventfd_t one = 1;

	rd_kafka_poll_set_consumer(s->kafka);
	s->consumer_queue = rd_kafka_queue_get_consumer(s->kafka);
	s->admin_queue = rd_kafka_queue_new(s->kafka);
	if (!s->consumer_queue) {
		log_error("the collector needs a consumer group; do not set group.id to nothing");
		return -EINVAL;
	}
	rd_kafka_queue_io_event_enable(s->consumer_queue, s->source.fd, &one, sizeof(one));
	rd_kafka_queue_io_event_enable(s->admin_queue, s->source.fd, &one, sizeof(one));
	return 0;
}

static int pump(struct source *source)
{
	struct kafka_source *s = (struct kafka_source *)source;
	char why[512];
	eventfd_t wakeups;
	int err;

	eventfd_read(source->fd, &wakeups);
	if (rd_kafka_fatal_error(s->kafka, why, sizeof(why))) {
		/* A broker that crashed may have forgotten who held the id last. */
		log_warn_limited(
			"the Kafka consumer had a fatal error (%s), so a new one takes over; if "
			"this repeats, check that no two collectors share a group.instance.id",
			why);
		stop_client(s);
		if (start_client(s) || watch_queues(s))
			return -ENOTRECOVERABLE;
	}
	err = s->stage == STAGE_SUBSCRIBED ? 0 : prepare_topics(s);
	err = err ?: expiries__record(&s->expiries, s->ingest->store);
	if (!s->held_count)
		fetch(s);
	if (s->assigned >= 0 && !store__is_shared(s->ingest->store))
		warn_if_shared(s);
	if (!s->held_count)
		return err;
	return store_held(s) ?: 1;
}

static void close_source(struct source *source)
{
	stop_client((struct kafka_source *)source);
	if (source->fd >= 0)
		close(source->fd);
	free(source);
}

int kafka_source__open(const struct kafka_source_options *options, const struct ingest *ingest,
		       struct source **out)
{
	struct kafka_source *s = calloc(1, sizeof(*s));
	int err;

	if (!s)
		return -ENOMEM;
	s->source = (struct source){ pump, close_source, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) };
	s->options = options;
	s->ingest = ingest;
	s->assigned = -1;
	s->expiries.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	for (int topic = 0; topic < TOPIC_COUNT; topic++)
		kafka__topic_name(&options->kafka, topic, s->topics[topic]);
	err = s->source.fd < 0 ? -errno : start_client(s) ?: watch_queues(s);
	if (err) {
		close_source(&s->source);
		return err;
	}
	*out = &s->source;
	return 0;
}
