/* The lives of findings: ids, closing, relapses, alerts and the limits on captures. */
#include <errno.h>

#include "collector/coordination/fields.h"
#include "collector/monitor/alerts.h"
#include "collector/monitor/docket.h"
#include "collector/store/sql.h"
#include "common/log.h"
#include "common/mailbox.h"
#include "tests/unit/collector/batches.h"
#include "tests/unit/collector/stores.h"
#include "tests/unit/unit.h"

#define NO_RANK (-1)

static struct docket_options options;
static uint64_t now_ns, sequence;
static const char *job;
static json_t *listed, *requests;

static void add_job(const char *name, int ranks, const char *capture, uint64_t start_ns)
{
	struct batch *batch = batch__new((struct batch_header){
		.job = name, .sequence = ++sequence, .capture = capture, .start_ns = start_ns });

	for (int rank = 0; rank < ranks; rank++)
		batch__thread(batch, (struct batch_thread){ .pid = rank + 1, .rank = rank });
	assert_int_equal(batch__store(batch, store), 0);
	job = name;
}

static int set_up(void **state)
{
	assert_int_equal(stores__set_up(state), 0);
	options = (struct docket_options){
		store_dir, 30 * NS_PER_S, 20 * NS_PER_S, { 30, 600 * NS_PER_S }, true
	};
	now_ns = clock__unix_ns();
	requests = json_array();
	listed = NULL;
	add_job("job", 4, NULL, 0);
	return 0;
}

static int tear_down(void **state)
{
	json_decref(listed);
	json_decref(requests);
	return stores__tear_down(state);
}

static void add(struct diagnosis *d, enum finding_kind kind, enum finding_cause cause, int rank)
{
	struct finding finding = { kind, cause, .start_ns = now_ns - 15 * NS_PER_S,
				   .end_ns = now_ns };

	if (rank != NO_RANK)
		finding__add_rank(&finding, rank, "node0");
	finding__summarize(&finding, "<!channel> & \"more\"\n");
	assert_int_equal(vector__push(&d->findings, finding), 0);
	d->verdict.state = VERDICT_FINDINGS;
}

static int apply(struct diagnosis *d)
{
	int result = docket__apply(store, &options, job, d, now_ns);

	if (d)
		diagnosis__clear(d);
	json_decref(listed);
	assert_int_equal(ledger__list(store, &(struct ledger_query){ .job = job }, &listed), 0);
	return result;
}

static void see(uint64_t after_s, enum finding_kind kind, enum finding_cause cause, int rank)
{
	struct diagnosis d = { 0 };

	now_ns += after_s * NS_PER_S;
	add(&d, kind, cause, rank);
	assert_true(apply(&d) >= 0);
}

static void see_nothing(uint64_t after_s, enum verdict_state state)
{
	now_ns += after_s * NS_PER_S;
	assert_true(apply(&(struct diagnosis){ .verdict.state = state }) >= 0);
}

static const char *latest(const char *key)
{
	return field__text(json_array_get(listed, 0), key);
}

/* Takes the waiting alerts, and compares their events. */
static void assert_alerts(const char *expected)
{
	char events[256] = "";
	struct alert alert;

	while (!alerts__oldest(store, &alert) && alert.body) {
		json_t *body = json_loads(alert.body, 0, NULL);
		size_t used = strlen(events);

		snprintf(events + used, sizeof(events) - used, "%s%s", used ? " " : "",
			 field__text(body, "event"));
		assert_contains(field__text(body, "text"), "&lt;!channel&gt; &amp; \"more\"");
		assert_null(strchr(field__text(body, "text"), '\n'));
		assert_int_equal(alerts__remove(store, &alert), 0);
		json_decref(body);
		free(alert.body);
	}
	assert_string_equal(events, expected);
}

static void take_request(void *context UNUSED, const void *text, size_t bytes,
			 uint64_t sent_ns UNUSED)
{
	json_t *request = json_loadb(text, bytes, 0, NULL);

	if (field__is(request, "type", "stacks"))
		json_array_append_new(requests, request);
	else
		json_array_insert_new(requests, 0, request);
}

/* How many were sent since the last call. Dumps come last in `requests`. */
static size_t take_requests(void)
{
	struct mailbox *mailbox;

	json_array_clear(requests);
	assert_int_equal(mailbox__open(store_dir, &mailbox), 0);
	mailbox__take(mailbox, take_request, NULL);
	mailbox__free(mailbox);
	return json_array_size(requests);
}

static void a_finding_that_flickers_stays_one_and_keeps_its_cause(void **state UNUSED)
{
	for (int i = 0; i < 10; i++) {
		see(2, FINDING_STRAGGLER, i ? CAUSE_UNKNOWN : CAUSE_GC, 2);
		see_nothing(25, VERDICT_HEALTHY);
	}
	assert_int_equal(json_array_size(listed), 1);
	assert_string_equal(latest("cause"), "gc");
	assert_alerts("opened");

	see_nothing(5, VERDICT_HEALTHY);
	assert_string_equal(latest("closed"), "recovered");
	assert_alerts("closed");
}

static void a_relapse_keeps_the_id_and_takes_longer_to_close(void **state UNUSED)
{
	see(0, FINDING_STRAGGLER, CAUSE_GC, 2);
	see_nothing(30, VERDICT_HEALTHY);
	see(100, FINDING_STRAGGLER, CAUSE_GC, 2);
	see_nothing(59, VERDICT_HEALTHY);
	assert_int_equal(json_array_size(listed), 1);
	assert_alerts("opened closed opened");
	see_nothing(1, VERDICT_HEALTHY);
	assert_alerts("closed");
	assert_int_equal(take_requests(), 2);

	see(DOCKET_RELAPSE_NS / NS_PER_S + 1, FINDING_STRAGGLER, CAUSE_GC, 2);
	assert_int_equal(json_array_size(listed), 2);
}

static void a_lack_of_evidence_is_no_recovery(void **state UNUSED)
{
	see(0, FINDING_STRAGGLER, CAUSE_GC, 2);
	see_nothing(100, VERDICT_TOO_LITTLE_EVIDENCE);
	assert_string_equal(latest("closed"), "");
	see_nothing(20, VERDICT_TOO_LITTLE_EVIDENCE);
	assert_string_equal(latest("closed"), "no_data");

	see(1, FINDING_HANG, CAUSE_ALL_INSIDE, NO_RANK);
	assert_int_equal(apply(NULL), 1);
	assert_string_equal(latest("closed"), "no_data");
}

static void a_hang_stays_one_when_the_blame_moves(void **state UNUSED)
{
	see(0, FINDING_HANG, CAUSE_ALL_INSIDE, NO_RANK);
	see(2, FINDING_HANG, CAUSE_RANK_MISSING, 1);
	assert_int_equal(json_array_size(listed), 1);
	assert_string_equal(latest("cause"), "rank_missing");
	assert_alerts("opened");
	see(60, FINDING_HANG, CAUSE_RANK_MISSING, 1);
	see(60, FINDING_HANG, CAUSE_RANK_MISSING, 1);
	assert_alerts("changed");

	see(1, FINDING_STRAGGLER, CAUSE_GC, 1);
	see(1, FINDING_STRAGGLER, CAUSE_GC, 2);
	assert_int_equal(json_array_size(listed), 3);
}

static void an_ended_job_is_told_of_once_and_not_captured(void **state UNUSED)
{
	for (int look = 0; look < 3; look++) {
		struct diagnosis d = { .ended = true };

		now_ns += look == 2 ? NS_PER_S : 0;
		add(&d, FINDING_STRAGGLER, CAUSE_GC, 2);
		apply(&d);
	}
	assert_int_equal(json_array_size(listed), 1);
	assert_string_equal(latest("closed"), "job_ended");
	assert_alerts("opened closed");
	assert_int_equal(take_requests(), 0);

	see(60, FINDING_STRAGGLER, CAUSE_GC, 2);
	assert_int_equal(json_array_size(listed), 2);
}

static void captures_are_limited_by_job_and_overall(void **state UNUSED)
{
	options.limits.per_hour = 3;
	see(0, FINDING_JOB_SLOWDOWN, CAUSE_UNKNOWN, NO_RANK);
	assert_int_equal(take_requests(), 0);
	see(1, FINDING_STRAGGLER, CAUSE_GC, 1);
	assert_int_equal(take_requests(), 2);
	assert_string_equal(field__text(json_array_get(requests, 0), "id"), latest("capture"));
	assert_string_equal(field__text(json_array_get(requests, 1), "id"), latest("dump"));

	see(1, FINDING_STRAGGLER, CAUSE_GC, 2);
	assert_int_equal(take_requests(), 0);
	assert_string_equal(latest("capture"), "");
	see(1, FINDING_HANG, CAUSE_RANK_MISSING, 2);
	assert_int_equal(take_requests(), 2);
	assert_int_equal(field__integer(json_array_get(requests, 0), "ago", 0), 25);
	see(600, FINDING_STRAGGLER, CAUSE_GC, 2);
	assert_int_equal(take_requests(), 2);

	add_job("other", 4, NULL, 0);
	see(1, FINDING_STRAGGLER, CAUSE_GC, 2);
	assert_int_equal(take_requests(), 0);
	see(3000, FINDING_STRAGGLER, CAUSE_GC, 2);
	assert_int_equal(take_requests(), 2);

	options.limits.per_hour = 0;
	see(7200, FINDING_HANG, CAUSE_ALL_INSIDE, NO_RANK);
	assert_int_equal(take_requests(), 0);
}

static void a_large_job_has_the_culprit_and_some_peers_captured(void **state UNUSED)
{
	json_t *culprit = json_integer(777);
	const json_t *ranks;

	add_job("large", 1000, NULL, 0);
	see(0, FINDING_STRAGGLER, CAUSE_GC, 777);
	assert_int_equal(take_requests(), 2);
	ranks = json_object_get(json_array_get(requests, 0), "ranks");
	assert_in_range(json_array_size(ranks), TRIGGER_MAX_RANKS - 1, TRIGGER_MAX_RANKS);
	assert_true(list__has(ranks, culprit));
	json_decref(culprit);
}

static void assert_latest_capture(const char *id)
{
	struct store_job found;

	assert_int_equal(store__job(store, job, &found), 0);
	assert_string_equal(store_job__latest_capture(&found, false)->id, id);
	store_job__clear(&found);
}

static void a_users_capture_stays_the_latest(void **state UNUSED)
{
	see(0, FINDING_STRAGGLER, CAUSE_GC, 1);
	add_job(job, 1, latest("capture"), now_ns);
	assert_latest_capture(latest("capture"));
	add_job(job, 1, "finding-the-bug", now_ns - 100 * NS_PER_S);
	assert_latest_capture("finding-the-bug");
}

static void a_job_that_another_collector_has_is_left_alone(void **state UNUSED)
{
	struct diagnosis d = { 0 };

	assert_int_equal(sql__execute(store, "INSERT INTO leases VALUES ('job job', 'other', ?)",
				      "u", now_ns + NS_PER_S),
			 0);
	add(&d, FINDING_STRAGGLER, CAUSE_GC, 1);
	assert_int_equal(apply(&d), -EBUSY);
	assert_int_equal(json_array_size(listed), 0);
	assert_int_equal(take_requests(), 0);
	see(2, FINDING_STRAGGLER, CAUSE_GC, 1);
	assert_int_equal(json_array_size(listed), 1);
}

static void an_unwatched_finding_is_not_open_and_goes_with_its_data(void **state UNUSED)
{
	const struct ledger_query open = { .filter = LEDGER_ONLY_OPEN };

	now_ns -= 2 * LEDGER_STALE_NS;
	see(0, FINDING_STRAGGLER, CAUSE_GC, 1);
	assert_string_equal(latest("closed"), "unwatched");
	json_decref(listed);
	assert_int_equal(ledger__list(store, &open, &listed), 0);
	assert_int_equal(json_array_size(listed), 0);

	for (int expired = 0; expired <= 1; expired++) {
		if (expired)
			sql__execute(store, "UPDATE jobs SET deleted_ns = ?", "u", now_ns + 1);
		assert_int_equal(ledger__prune(store, now_ns + 7200 * NS_PER_S), 0);
		see_nothing(0, VERDICT_HEALTHY);
		assert_int_equal(json_array_size(listed), !expired);
	}
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		TEST(a_finding_that_flickers_stays_one_and_keeps_its_cause),
		TEST(a_relapse_keeps_the_id_and_takes_longer_to_close),
		TEST(a_lack_of_evidence_is_no_recovery),
		TEST(a_hang_stays_one_when_the_blame_moves),
		TEST(an_ended_job_is_told_of_once_and_not_captured),
		TEST(captures_are_limited_by_job_and_overall),
		TEST(a_large_job_has_the_culprit_and_some_peers_captured),
		TEST(a_users_capture_stays_the_latest),
		TEST(a_job_that_another_collector_has_is_left_alone),
		TEST(an_unwatched_finding_is_not_open_and_goes_with_its_data),
	};

	log__set_level(LOG_LEVEL_WARN);
	return stores__run_tests(tests);
}
