#include "collector/ingest/topics.h"

#include <errno.h>

#include "common/log.h"

#define REQUEST_TIMEOUT_MS 15000
#define BROKER_DEFAULT (-1)
/* Requests and statuses are soon worthless, and every agent replays the requests when it starts. */
#define JSON_RETENTION_MS "86400000"

static rd_kafka_NewTopic_t *describe(const struct kafka_options *options, enum topic topic,
				     int partitions)
{
	char name[KAFKA_TOPIC_BYTES], why[256];
	rd_kafka_NewTopic_t *description;

	/* One partition keeps requests in one order for every agent. */
	description = rd_kafka_NewTopic_new(kafka__topic_name(options, topic, name),
					    topic == TOPIC_CONTROL ? 1 : partitions, BROKER_DEFAULT,
					    why, sizeof(why));
	if (description && (topic == TOPIC_CONTROL || topic == TOPIC_STATUS))
		rd_kafka_NewTopic_set_config(description, "retention.ms", JSON_RETENTION_MS);
	return description;
}

int topics__create(rd_kafka_t *kafka, const struct kafka_options *options, int partitions,
		   rd_kafka_queue_t *queue)
{
	rd_kafka_NewTopic_t *topics[TOPIC_COUNT];
	rd_kafka_AdminOptions_t *admin =
		rd_kafka_AdminOptions_new(kafka, RD_KAFKA_ADMIN_OP_CREATETOPICS);
	size_t count = 0;
	char why[256];

	while (count < TOPIC_COUNT && (topics[count] = describe(options, count, partitions)))
		count++;
	rd_kafka_AdminOptions_set_request_timeout(admin, REQUEST_TIMEOUT_MS, why, sizeof(why));
	if (count == TOPIC_COUNT)
		rd_kafka_CreateTopics(kafka, topics, count, admin, queue);
	rd_kafka_NewTopic_destroy_array(topics, count);
	rd_kafka_AdminOptions_destroy(admin);
	return count == TOPIC_COUNT ? 0 : -ENOMEM;
}

static bool topic_settled(const rd_kafka_topic_result_t *result)
{
	const char *name = rd_kafka_topic_result_name(result);
	rd_kafka_resp_err_t err = rd_kafka_topic_result_error(result);

	switch (err) {
	case RD_KAFKA_RESP_ERR_NO_ERROR:
		log_info("created the topic %s", name);
		return true;
	case RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS:
		return true;
	case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
	case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
	case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
		log_info("not allowed to create the topic %s; create it yourself if it is missing",
			 name);
		return true;
	default:
		log_warn_limited("cannot create the topic %s yet: %s", name,
				 rd_kafka_topic_result_error_string(result)
					 ?: rd_kafka_err2str(err));
		return false;
	}
}

bool topics__settled(rd_kafka_event_t *answer)
{
	const rd_kafka_topic_result_t **results;
	bool settled = true;
	size_t count;

	if (rd_kafka_event_error(answer)) {
		/* The client itself warns of a broker that it cannot reach. */
		log_debug("cannot create topics: %s", rd_kafka_event_error_string(answer));
		return rd_kafka_event_error(answer) == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE;
	}
	results = rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(answer),
						      &count);
	for (size_t i = 0; i < count; i++)
		settled &= topic_settled(results[i]);
	return settled;
}
