/* Summaries, roll-ups, retention and leases, on a clock of the test's own. */
#include <errno.h>
#include <string.h>

#include "collector/store/lease.h"
#include "collector/store/peers.h"
#include "collector/store/slots.h"
#include "collector/store/sql.h"
#include "collector/store/writer.h"
#include "collector/upkeep/merger.h"
#include "collector/upkeep/retention.h"
#include "collector/upkeep/summaries.h"
#include "tests/unit/collector/batches.h"
#include "tests/unit/collector/stores.h"
#include "tests/unit/common/folder.h"
#include "tests/unit/unit.h"

#define WINDOW_NS ((uint64_t)10 * NS_PER_S)
#define HOUR_NS ((uint64_t)3600 * NS_PER_S)
#define START_NS (BATCH_START_NS - BATCH_START_NS % SLOT_LONG_NS)
#define PARTS 2ULL /* of a summary: its waits, and the rest */
#define PER_SLOT 60ULL
#define AT(window) (START_NS + (window)*WINDOW_NS)

static int64_t ask(const char *sql)
{
	int64_t answer = 0;

	assert_int_equal(sql__integer(store, &answer, sql, ""), 0);
	return answer;
}

/* Window N has N + 1 samples, and its tables are in an order of their own. */
static int add(const char *node, uint64_t number)
{
	static const char *const stacks[] = { "main;f (/a.py:7)", "[truncated];unk_m.so@0x10",
					      "main;read_[k]" };
	struct batch *b = batch__new((struct batch_header){
		.node = node, .sequence = number + 1, .start_ns = AT(number) });
	uint32_t thread = batch__thread(
		b, (struct batch_thread){ .pid = 1 + number % 2, .rank = (int32_t)(number % 2) });

	batch__total(b, WIRE__KIND__KIND_BLOCKED, thread, stacks[number % 2], 1);
	batch__total(b, WIRE__KIND__KIND_SAMPLE, thread, stacks[number % 3], number + 1);
	batch__loss(b, "samples_dropped", 1);
	return batch__store(b, store);
}

static void add_range(const char *node, uint64_t first, uint64_t end)
{
	assert_int_equal(store__begin(store), 0);
	for (uint64_t number = first; number < end; number++)
		assert_int_equal(add(node, number), 0);
	assert_int_equal(store__commit(store), 0);
}

static void add_capture(const char *job, const char *id, uint64_t window)
{
	struct batch_header header = {
		.job = job, .agent_run = 100, .capture = id, .start_ns = AT(window), .last = true
	};

	assert_int_equal(batch__store(batch__new(header), store), 0);
}

struct tally {
	uint64_t messages, samples;
	uint64_t mix; /* depends on each total's kind, rank, stack and count */
};

static int add_to_tally(const Wire__Batch *batch, void *context)
{
	struct tally *tally = context;

	tally->messages++;
	for (size_t i = 0; i < batch->profile->n_totals; i++) {
		const Wire__Total *total = batch->profile->totals[i];
		const Wire__Stack *stack = batch->stacks[total->stack];
		uint64_t key =
			total->kind * 2 + (uint64_t)stack->truncated + (uint64_t)*batch->node * 7;

		key = key * 31 +
		      (uint64_t)batch->processes[batch->threads[total->thread]->process]->rank;
		for (size_t j = 0; j < stack->n_frames; j++) {
			const Wire__Frame *frame = batch->frames[stack->frames[j]];

			key = key * 31 + (uint64_t)*batch->strings[frame->name] + frame->line +
			      frame->offset;
		}
		tally->mix += key * (total->count + (uint64_t)total->duration_ns);
		tally->samples += total->kind == WIRE__KIND__KIND_SAMPLE ? total->count : 0;
	}
	return 0;
}

/* Also checks that the summaries give what the windows do. */
static struct tally sum(uint64_t from_ns, uint64_t to_ns)
{
	struct store_selection selection = { "job", .from_ns = from_ns, .to_ns = to_ns };
	struct tally quick = { 0 }, slow = { 0 }, busy = { 0 };

	assert_int_equal(store__each_sum(store, &selection, add_to_tally, &quick), 0);
	assert_int_equal(store__each_batch(store, &selection, add_to_tally, &slow), 0);
	assert_int_equal(quick.samples, slow.samples);
	assert_int_equal(quick.mix, slow.mix);
	selection.without_waits = true;
	assert_int_equal(store__each_sum(store, &selection, add_to_tally, &busy), 0);
	assert_int_equal(busy.samples, slow.samples);
	assert_int_equal(ask("SELECT sum(bytes) FROM jobs"),
			 ask("SELECT sum(length(data)) FROM batches") +
				 ask("SELECT sum(length(data)) FROM summaries"));
	return quick;
}

#define FINISH(call)                                                                               \
	for (int more_ = 1; more_;)                                                                \
	assert_in_range(more_ = (call), 0, 1)

static void summarise(void)
{
	FINISH(summaries__make(store, clock__unix_ns() + HOUR_NS));
}

static void retain(struct retention limits, uint64_t now_ns)
{
	FINISH(retention__enforce(&limits, store, now_ns));
}

static void summaries_give_the_same_sums_over_any_range(UNUSED void **state)
{
	add_range("a", 0, 2 * PER_SLOT + 9);
	add_range("b", 5, PER_SLOT + 1);
	assert_int_equal(summaries__make(store, AT(1000)), 0); /* they have only just come */
	summarise();
	assert_int_equal(sum(0, 0).messages, PARTS * (3 + 2));
	assert_int_equal(sum(AT(PER_SLOT - 7), AT(2 * PER_SLOT + 1)).messages,
			 (7 + PARTS + 1) + (7 + PARTS));
	for (uint64_t from = 0; from < 3 * PER_SLOT; from += 29)
		for (uint64_t to = from + 1; to < 3 * PER_SLOT; to += 59)
			sum(AT(from) + from % 2, AT(to) - to % 2);
}

static void a_range_narrows_to_whole_windows(UNUSED void **state)
{
	struct store_selection selection = { .job = "job" };

	add_range("a", 0, 3);
	add_range("b", 0, 3);
	assert_int_equal(store__narrow(store, &selection, UINT32_MAX), 0);
	assert_int_equal(selection.from_ns, 0);
	assert_int_equal(store__narrow(store, &selection, 1), 0);
	assert_int_equal(sum(selection.from_ns, 0).messages, 2);
}

static int count_message(UNUSED const Wire__Batch *batch, void *count)
{
	++*(int *)count;
	return 0;
}

static void a_long_window_is_found_from_its_last_moment(UNUSED void **state)
{
	const struct batch_header header = { .node = "b", .start_ns = AT(0), .end_ns = AT(500) };
	const struct store_selection last = { .job = "job", .from_ns = AT(500) - 1 };
	int windows = 0, sums = 0;

	add_range("a", 0, 3);
	assert_int_equal(batch__store(batch__new(header), store), 0);
	assert_int_equal(store__each_batch(store, &last, count_message, &windows), 0);
	assert_int_equal(store__each_sum(store, &last, count_message, &sums), 0);
	assert_true(windows == 1 && sums == 1);
}

static void a_late_window_counts_at_once_whatever_was_done_to_its_slot(UNUSED void **state)
{
	const uint64_t all = PER_SLOT * (PER_SLOT + 1) / 2;

	add_range("a", 2, PER_SLOT);
	summarise();
	assert_int_equal(add("a", 0), 0);
	assert_int_equal(sum(0, 0).samples, all - 2);
	assert_int_equal(summaries__roll_up(store, AT(1000)), 0); /* its summary is stale */
	summarise();
	FINISH(summaries__roll_up(store, AT(1000)));
	assert_int_equal(add("a", 1), 0);
	assert_int_equal(sum(0, 0).samples, all);
	summarise();
	assert_int_equal(sum(0, 0).samples, all);
	FINISH(summaries__roll_up(store, AT(1000)));
	assert_int_equal(sum(0, 0).samples, all);
	assert_int_equal(ask("SELECT count(*) FROM batches WHERE job > 0"), PARTS);
}

static void a_roll_up_keeps_the_totals_and_says_where_it_ends(UNUSED void **state)
{
	struct store_selection selection = { .job = "job" };
	uint64_t rolled_up_ns, deleted_ns;
	struct tally before;

	add_range("a", 0, 2 * PER_SLOT);
	before = sum(0, 0);
	summarise();
	FINISH(summaries__roll_up(store, AT(2 * PER_SLOT) - 1));
	assert_int_equal(ask("SELECT count(*) FROM batches WHERE job > 0"), PARTS + PER_SLOT);
	assert_int_equal(add("a", 3), -EEXIST);
	assert_int_equal(sum(0, 0).mix, before.mix);
	assert_int_equal(sum(AT(3), AT(4)).samples, PER_SLOT * (PER_SLOT + 1) / 2);
	assert_int_equal(store__upkeep_of(store, &selection, &rolled_up_ns, &deleted_ns), 0);
	assert_int_equal(rolled_up_ns, AT(PER_SLOT));
	selection.from_ns = AT(PER_SLOT);
	assert_int_equal(store__upkeep_of(store, &selection, &rolled_up_ns, &deleted_ns), 0);
	assert_int_equal(rolled_up_ns | deleted_ns, 0);
}

static void old_data_goes_and_a_replay_does_not_bring_it_back(UNUSED void **state)
{
	const struct retention an_hour = { .age_ns = HOUR_NS };
	struct store_job job;
	int64_t highest_id;

	add_capture("job", "old", 1);
	add_range("a", 0, 2 * PER_SLOT);
	summarise();
	highest_id = ask("SELECT max(id) FROM batches");
	retain((struct retention){ 0 }, AT(1000000));
	retain(an_hour, AT(2 * PER_SLOT) + HOUR_NS - 1);
	assert_int_equal(store__job(store, "job", &job), 0);
	assert_int_equal(job.deleted_ns, AT(PER_SLOT));
	assert_int_equal(job.captures.count, 0);
	store_job__clear(&job);
	assert_int_equal(add("a", 0), -EEXIST);
	assert_int_equal(sum(0, 0).samples, PER_SLOT * (3 * PER_SLOT + 1) / 2);

	retain(an_hour, AT(2 * PER_SLOT) + HOUR_NS);
	assert_int_equal(add("a", PER_SLOT), -EEXIST);
	assert_int_equal(store__job(store, "job", &job), -ENOENT);
	assert_int_equal(ask("SELECT (SELECT count(*) FROM losses) + (SELECT count(*) FROM ranks)"
			     " + (SELECT count(*) FROM slots) + (SELECT count(*) FROM summaries)"
			     " + (SELECT count(*) FROM job_runs)"),
			 0);
	assert_int_equal(add("a", 2 * PER_SLOT), 0);
	assert_true(ask("SELECT id FROM batches WHERE job > 0") > highest_id);
}

static void an_import_ages_from_when_it_came(UNUSED void **state)
{
	const uint64_t imported_ns = AT(1000000);
	struct store_job job;

	add_capture("job", "import", 0);
	assert_int_equal(store__mark_imported(store, "job", "import", imported_ns), 0);
	retain((struct retention){ HOUR_NS, 1 }, imported_ns + 1);
	retain((struct retention){ .age_ns = HOUR_NS }, imported_ns + HOUR_NS - 1);
	assert_int_equal(store__job(store, "job", &job), 0);
	assert_int_equal(job.imported_ns, imported_ns);
	store_job__clear(&job);
	retain((struct retention){ .age_ns = HOUR_NS }, imported_ns + HOUR_NS);
	assert_int_equal(store__job(store, "job", &job), -ENOENT);
	add_capture("job", "import", 0);
}

static void a_size_limit_takes_the_oldest_and_no_more(UNUSED void **state)
{
	add_capture("other", "between", PER_SLOT + 5);
	add_range("a", 0, 3 * PER_SLOT);
	for (int i = 0; i < 2; i++) {
		uint64_t bytes = (uint64_t)ask("SELECT sum(bytes) FROM jobs");

		retain((struct retention){ .bytes = bytes }, AT(1000));
		retain((struct retention){ .bytes = bytes - 1 }, AT(1000));
		assert_int_equal(sum(0, 0).messages, 2 * PER_SLOT);
		assert_int_equal(ask("SELECT count(*) FROM jobs"), 2 - i);
	}
	retain((struct retention){ .bytes = 1 }, AT(3 * PER_SLOT));
	assert_int_equal(sum(0, 0).messages, PER_SLOT);
	FINISH(store__trim(store));
}

static void one_collector_has_a_job_until_its_lease_ends(UNUSED void **state)
{
	char *other_dir = NULL;
	struct store *same, *other;
	uint64_t time_ns = 50;
	int64_t claimants = 0;

	assert_int_equal(stores__open(store_dir, STORE_WRITE, &same), 0);
	if (store__is_shared(store)) {
		other_dir = folder__new();
		assert_int_equal(
			store__connect(other_dir, stores__database(store_dir), STORE_WRITE, &other),
			0);
		assert_int_equal(store__claim_job(other, "job", 10, 10), 0);
		assert_int_equal(store__claim_job(store, "job", 19, 10), -EBUSY);
		assert_int_equal(store__claim_duty(store, "job", 19, 10), 0);
		assert_int_equal(store__claim_job(store, "job", 20, 10), 0);
		assert_int_equal(store__claim_job(other, "job", 21, 10), -EBUSY);
		assert_int_equal(store__release_claims(same), 0);
		assert_int_equal(store__claim_job(other, "job", 21, 1), 0);
		assert_int_equal(store__join_claimants(other, 20, 10, &claimants), 0);
		assert_int_equal(store__join_claimants(store, 29, 10, &claimants), 0);
		assert_int_equal(claimants, 2);
		assert_int_equal(peers__report(other, 40, 60) || peers__report(store, 30, 60), 0);
		assert_int_equal(peers__furthest_behind(store, &time_ns), 0);
		assert_int_equal(time_ns, 40);
		store__free(other);
		folder__free(other_dir);
	}
	time_ns = 60;
	assert_int_equal(peers__furthest_behind(store, &time_ns), 0);
	assert_int_equal(time_ns, 60);
	assert_int_equal(store__join_claimants(store, 30, 10, &claimants), 0);
	assert_int_equal(claimants, 1);
	assert_int_equal(store__claim_job(store, "job", 30, 10), 0);
	assert_int_equal(store__claim_job(same, "job", 31, 10), 0);
	store__free(same);
}

static void merging_keeps_ranges_histograms_and_scaled_bytes(UNUSED void **state)
{
	struct merger *merger = merger__new(MERGER_ALL);
	Wire__Total **totals;
	Wire__Batch *merged;

	for (uint32_t i = 1; i <= 2; i++) {
		struct batch *b = batch__new((struct batch_header){ .sequence = i });
		uint32_t thread = batch__thread(b, (struct batch_thread){ .pid = 1 }),
			 buckets[] = { 9, i };
		Wire__Total *gauge = batch__total(b, WIRE__KIND__KIND_GAUGE, thread, "", 1);
		Wire__Total *calls = batch__total(b, WIRE__KIND__KIND_COLLECTIVE, thread, "", 1);
		Wire__Range range = { .sum = i, .least = i, .most = i };
		uint64_t counts[] = { 5, 1 };
		Wire__Total plain = *gauge;

		calls->weight = 10.0 * i;
		calls->bytes = i;
		gauge->range = &range;
		gauge->longest_ns = 10 - i;
		gauge->n_buckets = gauge->n_bucket_counts = 2;
		gauge->buckets = buckets;
		gauge->bucket_counts = counts;
		assert_int_equal(merger__add(merger, batch__wire(b)), 0);
		*gauge = plain;
		batch__free(b);
	}
	merged = merger__sum(merger);
	totals = merged->profile->totals;
	assert_int_equal(merged->profile->merged_windows, 2);
	assert_int_equal(merged->profile->n_totals, 3);
	assert_true(totals[0]->range->sum == 3 && totals[0]->range->least == 1 &&
		    totals[0]->range->most == 2);
	assert_true(totals[0]->n_buckets == 3 && totals[0]->bucket_counts[0] == 10 &&
		    totals[0]->longest_ns == 9);
	merger__free(merger);
}

/* A field that collector/upkeep/merge*.c does not carry over would vanish from old data. */
static void the_merger_knows_every_field(UNUSED void **state)
{
	assert_int_equal(wire__batch__descriptor.n_fields, 16);
	assert_int_equal(wire__profile__descriptor.n_fields, 3);
	assert_int_equal(wire__frame__descriptor.n_fields, 8);
	assert_int_equal(wire__stack__descriptor.n_fields, 2);
	assert_int_equal(wire__process__descriptor.n_fields, 9);
	assert_int_equal(wire__thread__descriptor.n_fields, 3);
	assert_int_equal(wire__total__descriptor.n_fields, 15);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORE_TEST(summaries_give_the_same_sums_over_any_range),
		STORE_TEST(a_range_narrows_to_whole_windows),
		STORE_TEST(a_long_window_is_found_from_its_last_moment),
		STORE_TEST(a_late_window_counts_at_once_whatever_was_done_to_its_slot),
		STORE_TEST(a_roll_up_keeps_the_totals_and_says_where_it_ends),
		STORE_TEST(old_data_goes_and_a_replay_does_not_bring_it_back),
		STORE_TEST(an_import_ages_from_when_it_came),
		STORE_TEST(a_size_limit_takes_the_oldest_and_no_more),
		STORE_TEST(one_collector_has_a_job_until_its_lease_ends),
		cmocka_unit_test(merging_keeps_ranges_histograms_and_scaled_bytes),
		cmocka_unit_test(the_merger_knows_every_field),
	};

	return stores__run_tests(tests);
}
