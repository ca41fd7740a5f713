/* Faults that a real broker cannot be made to produce on demand, from librdkafka's mock cluster. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <string.h>
#include <unistd.h>

#include "agent/shipping/shipper.h"
#include "common/clock.h"
#include "common/spool.h"
#include "tests/unit/common/folder.h"

#define TOPIC "lockstep.profiles"
#define PRODUCE_REQUEST 0
#define PATIENCE_MS 120000
#define COUNT 600 /* more than can be in flight */

struct fixture {
	char *dir;
	rd_kafka_t *client; /* hosts the cluster, and reads from it */
	rd_kafka_mock_cluster_t *cluster;
	struct kafka_options kafka;
	struct shipper *shipper;
};

static int set_up(void **state)
{
	static struct fixture f;

	f = (struct fixture){ .dir = folder__new(), .kafka.topic_prefix = "lockstep" };
	f.client = rd_kafka_new(RD_KAFKA_CONSUMER, NULL, NULL, 0);
	f.cluster = rd_kafka_mock_cluster_new(f.client, 1);
	f.kafka.brokers = rd_kafka_mock_cluster_bootstraps(f.cluster);
	*state = &f;
	return rd_kafka_mock_topic_create(f.cluster, TOPIC, 1, 1);
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	shipper__free(f->shipper);
	rd_kafka_mock_cluster_destroy(f->cluster);
	rd_kafka_destroy(f->client);
	vector__free(&f->kafka.settings);
	folder__free(f->dir);
	return 0;
}

static void start(struct fixture *f, uint64_t flush_ms)
{
	struct shipper_options options = { f->dir, 1 << 20, &f->kafka, flush_ms * NS_PER_MS };

	assert_int_equal(shipper__new(&options, &f->shipper), 0);
}

static void stop(struct fixture *f)
{
	shipper__free(f->shipper);
	f->shipper = NULL;
}

static void send_numbers(struct fixture *f)
{
	for (int number = 0; number < COUNT; number++)
		assert_int_equal(
			shipper__send(f->shipper, TOPIC_PROFILES, "key", &number, sizeof(number)),
			0);
}

static int count_spooled(struct fixture *f)
{
	struct spool_reader *reader;
	struct spool_entry entry;
	int count = 0;

	assert_int_equal(spool_reader__open(f->dir, &reader), 0);
	while (spool_reader__next(reader, &entry) > 0)
		count++;
	spool_reader__free(reader);
	return count;
}

/* A resent number may come twice, and the collector would drop the second. */
static void expect_delivered(struct fixture *f)
{
	rd_kafka_topic_t *topic = rd_kafka_topic_new(f->client, TOPIC, NULL);
	bool seen[COUNT] = { 0 };

	assert_int_equal(count_spooled(f), 0);
	rd_kafka_brokers_add(f->client, f->kafka.brokers);
	assert_int_equal(rd_kafka_consume_start(topic, 0, 0), 0);
	for (int missing = COUNT, number; missing;) {
		rd_kafka_message_t *message = rd_kafka_consume(topic, 0, PATIENCE_MS);

		assert_non_null(message);
		assert_int_equal(message->len, sizeof(number));
		assert_memory_equal(message->key, "key", message->key_len);
		memcpy(&number, message->payload, sizeof(number));
		rd_kafka_message_destroy(message);
		assert_in_range(number, 0, COUNT - 1);
		missing -= !seen[number];
		seen[number] = true;
	}
	rd_kafka_consume_stop(topic, 0);
	rd_kafka_topic_destroy(topic);
}

static void deliver_despite(struct fixture *f, rd_kafka_resp_err_t error)
{
	rd_kafka_mock_push_request_errors(f->cluster, PRODUCE_REQUEST, 1, error);
	start(f, PATIENCE_MS);
	send_numbers(f);
	stop(f);
	expect_delivered(f);
}

static void a_fatal_error_loses_nothing(void **state)
{
	deliver_despite(*state, RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER);
}

static void a_refusal_that_passes_loses_nothing(void **state)
{
	deliver_despite(*state, RD_KAFKA_RESP_ERR_POLICY_VIOLATION);
}

static void a_small_queue_loses_nothing(void **state)
{
	struct fixture *f = *state;

	assert_int_equal(vector__push(&f->kafka.settings, "queue.buffering.max.messages=50"), 0);
	deliver_despite(f, RD_KAFKA_RESP_ERR_NO_ERROR);
}

static void the_next_run_sends_the_rest(void **state)
{
	struct fixture *f = *state;

	rd_kafka_mock_broker_set_down(f->cluster, 1);
	start(f, 100);
	send_numbers(f);
	stop(f);
	assert_int_equal(count_spooled(f), COUNT);
	rd_kafka_mock_broker_set_up(f->cluster, 1);
	start(f, PATIENCE_MS);
	stop(f);
	expect_delivered(f);
}

static void an_oversized_message_is_counted_and_blocks_nothing(void **state)
{
	static const char large[5000];
	struct fixture *f = *state;
	uint64_t lost = 0;

	assert_int_equal(vector__push(&f->kafka.settings, "message.max.bytes=4000"), 0);
	start(f, PATIENCE_MS);
	assert_int_equal(shipper__send(f->shipper, TOPIC_PROFILES, "key", large, sizeof(large)), 0);
	send_numbers(f);
	for (int waited_ms = 0; !lost && waited_ms < PATIENCE_MS; waited_ms++) {
		usleep(1000);
		lost = shipper__take_lost(f->shipper, LOSS_MESSAGES_REJECTED);
	}
	assert_int_equal(lost, 1);
	stop(f);
	expect_delivered(f);
}

static void without_brokers_it_only_spools(void **state)
{
	static const char large[SPOOL_MAX_DATA_BYTES];
	struct fixture *f = *state;

	f->kafka.brokers = NULL;
	start(f, PATIENCE_MS);
	send_numbers(f);
	assert_int_equal(shipper__send(f->shipper, TOPIC_PROFILES, "key", large, sizeof(large)),
			 -ENOBUFS);
	assert_int_equal(count_spooled(f), COUNT);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_fatal_error_loses_nothing),
		TEST(a_refusal_that_passes_loses_nothing),
		TEST(a_small_queue_loses_nothing),
		TEST(the_next_run_sends_the_rest),
		TEST(an_oversized_message_is_counted_and_blocks_nothing),
		TEST(without_brokers_it_only_spools),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
