/* The store and ingestion: exactly once, gaps, losses, and messages that cannot be used. */
#include <errno.h>
#include <string.h>

#include "collector/ingest/spool_source.h"
#include "collector/store/engine.h"
#include "common/clock.h"
#include "common/macros.h"
#include "common/spool.h"
#include "tests/unit/collector/batches.h"
#include "tests/unit/collector/stores.h"
#include "tests/unit/unit.h"

#define WINDOW_NS (10 * NS_PER_S)

/* One sample, in the window that has the message's number. */
static struct batch *window(struct batch_header header, int32_t rank)
{
	struct batch *batch;

	header.start_ns = BATCH_START_NS + header.sequence * WINDOW_NS;
	batch = batch__new(header);
	batch__total(batch, WIRE__KIND__KIND_SAMPLE,
		     batch__thread(batch, (struct batch_thread){ .pid = 1, .rank = rank }), "main",
		     1);
	return batch;
}

static int add(uint64_t sequence)
{
	return batch__store(window((struct batch_header){ .sequence = sequence }, 0), store);
}

static uint64_t samples(void)
{
	struct store_job job;
	uint64_t count;

	store__job(store, "job", &job);
	count = job.samples;
	store_job__clear(&job);
	return count;
}

static uint64_t missing(uint64_t from_ns)
{
	struct store_losses losses;
	uint64_t count = 0;

	assert_int_equal(
		store__losses(store, &(struct store_selection){ .job = "job", .from_ns = from_ns },
			      &losses),
		0);
	vector__each(gap, &losses.gaps)
		count += gap->last_sequence - gap->first_sequence + 1;
	store_losses__clear(&losses);
	return count;
}

static void any_order_of_arrival_stores_each_once_and_closes_the_gaps(UNUSED void **state)
{
	static const uint64_t order[] = { 5, 9, 2, 3, 8, 1, 7, 4, 6 };
	uint64_t highest = 0;
	int64_t ranges = 0;

	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		assert_int_equal(add(order[i]), 0);
		for (size_t j = 0; j <= i; j++)
			assert_int_equal(add(order[j]), -EEXIST);
		highest = MAX(highest, order[i]);
		assert_int_equal(samples(), i + 1);
		assert_int_equal(missing(0), highest - (i + 1));
	}
	sql__integer(store, &ranges, "SELECT count(*) FROM received", "");
	assert_int_equal(ranges, 1);
}

static void a_gap_concerns_only_its_own_time(UNUSED void **state)
{
	assert_int_equal(add(1) || add(4) || add(5) || add(6), 0);
	assert_int_equal(missing(BATCH_START_NS + 2 * WINDOW_NS), 2);
	assert_int_equal(missing(BATCH_START_NS + 6 * WINDOW_NS), 0);
}

static size_t gaps_after_chunk(uint64_t sequence, uint32_t chunk, bool last)
{
	struct batch_header header = {
		.sequence = sequence, .capture = "c", .chunk = chunk, .last = last
	};
	struct store_losses losses;
	size_t count;

	assert_int_equal(batch__store(batch__new(header), store), 0);
	assert_int_equal(store__losses(store,
				       &(struct store_selection){ .job = "job", .capture = "c" },
				       &losses),
			 0);
	count = losses.gaps.count;
	store_losses__clear(&losses);
	return count;
}

static void no_gap_concerns_a_capture_that_has_all_its_chunks(UNUSED void **state)
{
	assert_int_equal(gaps_after_chunk(4, 1, true), 1);
	assert_int_equal(gaps_after_chunk(2, 0, false), 0);
}

static void nodes_and_agent_runs_merge_into_one_job(UNUSED void **state)
{
	struct store_job job;

	assert_int_equal(batch__store(window((struct batch_header){ .node = "b" }, 1), store), 0);
	assert_int_equal(batch__store(window((struct batch_header){ .node = "a" }, 0), store), 0);
	assert_int_equal(
		batch__store(
			window((struct batch_header){ .node = "a", .agent_run = UINT64_MAX }, 0),
			store),
		0);
	assert_int_equal(store__job(store, "job", &job), 0);
	assert_int_equal(job.samples, 3);
	assert_int_equal(job.nodes.count, 2);
	assert_int_equal(job.ranks.count, 2);
	assert_string_equal(job.ranks.items[1].node, "b");
	store_job__clear(&job);
}

static void a_capture_is_complete_only_with_every_chunk(UNUSED void **state)
{
	const struct batch_header chunks[] = {
		{ .sequence = 2, .capture = "c", .chunk = 1, .last = true },
		{ .sequence = 1, .capture = "c" },
	};
	struct store_job job;

	for (size_t i = 0; i < ARRAY_SIZE(chunks); i++) {
		assert_int_equal(batch__store(batch__new(chunks[i]), store), 0);
		assert_int_equal(store__job(store, "job", &job), 0);
		assert_int_equal(job.captures.items[0].complete_nodes, i);
		store_job__clear(&job);
	}
}

static void a_job_has_its_own_losses_and_those_of_its_nodes(UNUSED void **state)
{
	const struct batch_header headers[] = {
		{ .sequence = 1 },
		{ .sequence = 2, .job = "" },
		{ .sequence = 3, .job = "other" },
		{ .sequence = 4, .capture = "c" },
		{ .sequence = 1, .job = "", .node = "elsewhere" },
	};
	struct store_losses losses;

	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		struct batch *batch = batch__new(headers[i]);

		batch__loss(batch, "samples_dropped", 1U << i);
		assert_int_equal(batch__store(batch, store), 0);
	}
	assert_int_equal(store__losses(store, &(struct store_selection){ .job = "job" }, &losses),
			 0);
	assert_int_equal(losses.counters.count, 2);
	assert_int_equal(losses.counters.items[0].count, 1);
	assert_int_equal(losses.counters.items[1].count, 2);
	assert_true(losses.counters.items[1].node_wide);
	store_losses__clear(&losses);
	assert_int_equal(store__losses(store,
				       &(struct store_selection){ .job = "job", .capture = "c" },
				       &losses),
			 0);
	assert_int_equal(losses.counters.count, 1);
	assert_int_equal(losses.counters.items[0].count, 8);
	store_losses__clear(&losses);
}

static void spool_window(struct spool_writer *writer, uint64_t sequence, uint8_t version)
{
	struct batch *batch = window((struct batch_header){ .sequence = sequence }, 0);
	uint8_t *data;
	size_t bytes;

	assert_int_equal(message__encode(batch__wire(batch), &data, &bytes), 0);
	data[strlen("LSTP")] = version;
	assert_int_equal(spool_writer__append(writer, TOPIC_PROFILES, "key", data, bytes), 0);
	free(data);
	batch__free(batch);
}

static int refuse_json(void *calls, UNUSED struct store *same_store,
		       UNUSED const struct ingest_message *message, const char **reason)
{
	*reason = "refused";
	return ++*(int *)calls == 1 ? -EIO : -EBADMSG;
}

static void a_failed_transaction_is_retried_and_bad_messages_are_set_aside(UNUSED void **state)
{
	int calls = 0;
	const struct ingest ingest = { store, refuse_json, &calls, NULL };
	struct store_rejections rejections;
	struct spool_writer *writer;
	struct source *source;

	assert_int_equal(spool_writer__open(store_dir, 1 << 24, &writer), 0);
	spool_window(writer, 1, MESSAGE_VERSION);
	spool_window(writer, 2, MESSAGE_VERSION + 1);
	assert_int_equal(spool_writer__append(writer, TOPIC_CAPTURES, "key", "junk", 4), 0);
	assert_int_equal(spool_writer__append(writer, TOPIC_STATUS, "key", "{}", 2), 0);
	spool_window(writer, 1, MESSAGE_VERSION);
	spool_window(writer, 3, MESSAGE_VERSION);
	spool_writer__free(writer);

	assert_int_equal(spool_source__open(store_dir, &ingest, &source), 0);
	assert_int_equal(source->pump(source), -EIO);
	assert_int_equal(samples(), 0);
	assert_int_equal(source->pump(source), 0);
	source->close(source);
	assert_int_equal(samples(), 2);
	assert_int_equal(missing(0), 1);
	assert_int_equal(store__rejections(store, &rejections), 0);
	assert_int_equal(rejections.count, 3);
	vector__each(rejection, &rejections)
		assert_int_equal(rejection->count, 1);
	assert_non_null(strstr(rejections.items[1].reason, "newer"));
	store_rejections__clear(&rejections);
}

static void a_newer_store_is_refused(UNUSED void **state)
{
	struct store *second;

	assert_int_equal(store->engine->write_version(store, 1000), 0);
	assert_int_equal(stores__open(store_dir, STORE_READ, &second), -EPROTONOSUPPORT);
	assert_int_equal(stores__open(store_dir, STORE_WRITE, &second), -EPROTONOSUPPORT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORE_TEST(any_order_of_arrival_stores_each_once_and_closes_the_gaps),
		STORE_TEST(a_gap_concerns_only_its_own_time),
		STORE_TEST(no_gap_concerns_a_capture_that_has_all_its_chunks),
		STORE_TEST(nodes_and_agent_runs_merge_into_one_job),
		STORE_TEST(a_capture_is_complete_only_with_every_chunk),
		STORE_TEST(a_job_has_its_own_losses_and_those_of_its_nodes),
		STORE_TEST(a_failed_transaction_is_retried_and_bad_messages_are_set_aside),
		STORE_TEST(a_newer_store_is_refused),
	};

	return stores__run_tests(tests);
}
