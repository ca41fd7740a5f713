/* Marks on their way from a ring to the recorder, and the actions that tag other events. */
#include <string.h>

#include "agent/marks/feed.h"
#include "common/clock.h"
#include "tests/unit/agent/sent.h"
#include "tests/unit/unit.h"

static struct pool *pool;
static struct recorder *recorder;
static struct sent sent;
static struct process process;
static struct feed feed;
static VECTOR(struct event) seen;

static void on_event(void *context UNUSED, const struct event *event)
{
	assert_int_equal(vector__push(&seen, *event), 0);
}

static int set_up(void **state UNUSED)
{
	pool = pool__new();
	recorder = sent__new_recorder(&sent, pool, 0);
	process.subject = pool__subject(pool, &(struct subject){ .job = pool__string(pool, "j") });
	feed = (struct feed){ .names = { .pool = pool, .process = &process }, .read_ns = NS_PER_S };
	return recorder__listen(recorder, &(struct recorder_listener){ .on_event = on_event });
}

static int tear_down(void **state UNUSED)
{
	feed__release(&feed);
	sent__free_recorder(&sent, recorder, pool);
	vector__free(&seen);
	return 0;
}

static void begin(uint64_t handle, uint32_t tid, const char *name, uint64_t time_ns)
{
	actions__begin(&feed.actions,
		       &(struct action){ handle, time_ns,
					 pool__thread(pool, process.subject, tid, "t"),
					 pool__string(pool, name) });
}

static const char *at(uint32_t tid, uint64_t time_ns)
{
	return actions__at(&feed.actions, tid, time_ns) ?: "none";
}

/* The record has no byte to spare, so the sanitizer sees a read past its end. */
static void take(enum mark_kind kind, struct mark mark, const char *text, size_t bytes)
{
	struct mark *record = malloc(sizeof(mark) + bytes);

	assert_non_null(record);
	mark.record = (struct ring_record){ sizeof(mark) + bytes, kind };
	*record = mark;
	memcpy(record + 1, text, bytes);
	feed__take(&feed, &record->record);
	free(record);
}

static void deliver(void)
{
	feed__deliver(&feed, recorder);
	recorder__flush(recorder, NS_PER_S);
}

static void the_innermost_action_is_known_for_any_recent_time(void **state UNUSED)
{
	begin(1, 7, "outer", 10);
	begin(2, 8, "other thread", 15);
	begin(3, 7, "inner", 20);
	begin(4, 7, "overlapping", 30);
	actions__end(&feed.actions, 3, 40);
	actions__end(&feed.actions, 4, 50);
	actions__end(&feed.actions, 99, 55);
	assert_string_equal(at(7, 1000), "outer");
	actions__end(&feed.actions, 1, 60);

	assert_string_equal(at(7, 9), "none");
	assert_string_equal(at(7, 19), "outer");
	assert_string_equal(at(7, 20), "inner");
	assert_string_equal(at(7, 45), "overlapping");
	assert_string_equal(at(7, 55), "outer");
	assert_string_equal(at(7, 60), "none");
	assert_string_equal(at(8, 25), "other thread");
	assert_string_equal(at(9, 25), "none");
}

static void trimming_keeps_what_was_still_open(void **state UNUSED)
{
	begin(1, 7, "long", 10);
	begin(2, 8, "short", 10);
	actions__end(&feed.actions, 2, 20);
	actions__trim(&feed.actions, 100);
	assert_string_equal(at(7, 50), "long");
	assert_int_equal(feed.actions.tracks.count, 1);
}

static void memory_is_bounded_and_a_busy_thread_pays_for_it(void **state UNUSED)
{
	begin(1, 7, "quiet", 1);
	for (uint64_t i = 2; i < 200000; i++) {
		begin(i, 8, "busy", 2 * i);
		actions__end(&feed.actions, i, 2 * i + 1);
	}
	assert_in_range(feed.actions.changes, 65536, 131072);
	assert_string_equal(at(7, 5), "quiet");
	assert_string_equal(at(8, 399998), "busy");
	for (uint64_t i = 0; i < 2ULL * MARKS_MAX_OPEN; i++)
		begin(1000000 + i, 9, "leaked", 500000);
	assert_int_equal(feed.actions.open.count, MARKS_MAX_OPEN);
}

static void a_reset_ends_the_actions_whose_ends_may_be_lost(void **state UNUSED)
{
	begin(1, 7, "stale", 10);
	take(MARK_RESET, (struct mark){ .start_ns = 50 }, "", 0);
	assert_string_equal(at(7, 49), "stale");
	assert_string_equal(at(7, 50), "none");
}

static void a_sum_keeps_the_exact_count_and_time(void **state UNUSED)
{
	const Wire__Total *total;

	take(MARK_STEP_SUM, (struct mark){ .number = 7, .end_ns = 100 }, "", 0);
	deliver();
	total = sent.batches.items[0]->profile->totals[0];
	assert_true(total->weight == 7 && total->duration_ns == 100);
	assert_int_equal(seen.count, 0);
	assert_int_equal(sent__lost(&sent, "marks_summed"), 7);
}

static void text_is_joined_from_its_pieces(void **state UNUSED)
{
	take(MARK_TEXT, (struct mark){ .piece_bytes = 4 }, "lost", 4);
	take(MARK_TEXT, (struct mark){ .piece_bytes = 4 }, "aten", 4);
	take(MARK_OPERATOR, (struct mark){ .text_bytes = 12, .piece_bytes = 8 }, "::mm\0{}", 8);
	take(MARK_WARNING, (struct mark){ .text_bytes = 4, .piece_bytes = 4 }, "open", 4);
	deliver();
	assert_int_equal(seen.count, 2);
	assert_string_equal(seen.items[0].name, "aten::mm");
	assert_string_equal(seen.items[0].detail, "{}");
	assert_string_equal(seen.items[1].name, "open");
	assert_null(seen.items[1].detail);
}

static void damaged_marks_are_counted_and_dropped(void **state UNUSED)
{
	feed__take(&feed, &(struct ring_record){ sizeof(struct ring_record), MARK_STEP });
	take(MARK_STEP, (struct mark){ .start_ns = 2, .end_ns = 1 }, "", 0);
	take(MARK_STEP, (struct mark){ .end_ns = UINT64_MAX }, "", 0);
	take(MARK_STEP, (struct mark){ .number = INT64_MAX }, "", 0);
	take(MARK_STEP_SUM, (struct mark){ .end_ns = 1 }, "", 0);
	take(MARK_TEXT, (struct mark){ .piece_bytes = 5 }, "text", 4);
	take(MARK_TEXT, (struct mark){ .number = UINT64_MAX - 1, .piece_bytes = 4 }, "text", 4);
	take(MARK_WARNING, (struct mark){ .text_bytes = 1, .piece_bytes = 4 }, "text", 4);
	take(MARK_METADATA, (struct mark){ 0 }, "", 0);
	take(MARK_TEXT + 1, (struct mark){ 0 }, "", 0); /* from a newer library: no damage */
	deliver();
	assert_int_equal(seen.count, 0);
	assert_int_equal(sent__lost(&sent, "marks_damaged"), 9);
}

static void endless_text_is_refused(void **state UNUSED)
{
	static const char piece[4000] = "x";

	for (uint64_t i = 0; i < 5; i++)
		take(MARK_TEXT,
		     (struct mark){ .number = i * sizeof(piece), .piece_bytes = sizeof(piece) },
		     piece, sizeof(piece));
	deliver();
	assert_int_equal(sent__lost(&sent, "marks_damaged"), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_innermost_action_is_known_for_any_recent_time),
		TEST(trimming_keeps_what_was_still_open),
		TEST(memory_is_bounded_and_a_busy_thread_pays_for_it),
		TEST(a_reset_ends_the_actions_whose_ends_may_be_lost),
		TEST(a_sum_keeps_the_exact_count_and_time),
		TEST(text_is_joined_from_its_pieces),
		TEST(damaged_marks_are_counted_and_dropped),
		TEST(endless_text_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
