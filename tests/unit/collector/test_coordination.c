/* Statuses in the store, the collector's rulings on a fake clock, and the outcome of a capture. */
#include <errno.h>
#include <stdio.h>

#include "collector/coordination/outcome.h"
#include "collector/coordination/rulings.h"
#include "collector/coordination/statuses.h"
#include "collector/store/sql.h"
#include "tests/unit/collector/batches.h"
#include "tests/unit/collector/stores.h"
#include "tests/unit/unit.h"

#define PATIENCE_S 10
#define RANK(n, step) "'processes':[{'pid':1" #n ",'job':'job','rank':" #n ",'step':" #step "}]"
#define READY "'state':'accepted','waiting_for':'assign',"
#define DONE "'state':'done','chunks':1,"

static uint64_t now_ns, sequences[2];
static json_int_t serial;
static const char *agent_run;
static json_t *request; /* that statuses carry */

static int set_up(void **state)
{
	now_ns = BATCH_START_NS;
	sequences[0] = sequences[1] = 0;
	agent_run = "1";
	request = NULL;
	return stores__set_up(state);
}

static int tear_down(void **state)
{
	json_decref(request);
	return stores__tear_down(state);
}

/* An object from its members, written with single quotes. */
static json_t *object(const char *members)
{
	char text[1024];
	json_t *json;

	snprintf(text, sizeof(text), "{%s}", members);
	for (char *quote; (quote = strchr(text, '\''));)
		*quote = '"';
	json = json_loads(text, 0, NULL);
	assert_non_null(json);
	return json;
}

static int offer(const char *node, const char *members)
{
	json_t *status =
		json_pack("{si ss ss sI so ss ss sO*}", "version", 1, "node", node, "agent_run",
			  agent_run, "serial", ++serial, "time", request__time(now_ns++), "type",
			  "capture", "id", "c", "request", request);
	const char *reason;
	char *text;
	int err;

	json_object_update_new(status, object(members));
	text = json_dumps(status, 0);
	err = statuses__take(store, text, strlen(text), now_ns, &reason);
	free(text);
	json_decref(status);
	return err;
}

static void say(const char *node, const char *members)
{
	assert_int_equal(offer(node, members), 0);
}

static void ask(const char *members)
{
	request = object("'version':1,'id':'c'");
	json_object_update_new(request, object(members));
}

static void two_nodes_have_the_job(void)
{
	say("a", "'type':'heartbeat','jobs':{'job':[0]}");
	say("b", "'type':'heartbeat','jobs':{'job':[1]}");
}

static void store_chunk(const char *node, const char *job)
{
	struct batch_header header = { .node = node,
				       .job = job,
				       .sequence = ++sequences[*node == 'b'],
				       .capture = "c",
				       .last = true };

	assert_int_equal(batch__store(batch__new(header), store), 0);
}

static struct ruling_clock load_after(unsigned int seconds, struct dossier *dossier)
{
	now_ns += seconds * NS_PER_S;
	assert_int_equal(dossier__load(store, "c", NULL, dossier), 0);
	return (struct ruling_clock){ now_ns, BATCH_START_NS, PATIENCE_S * NS_PER_S };
}

static bool closes_after(unsigned int seconds)
{
	struct dossier dossier;
	struct ruling_clock clock = load_after(seconds, &dossier);
	bool closes = ruling__closes(&dossier, &clock);

	if (closes)
		assert_int_equal(dossier__close(store, &dossier), 0);
	dossier__clear(&dossier);
	return closes;
}

/* Takes the value. */
static void assert_has(json_t *value, const char *part)
{
	char *text = json_dumps(value, JSON_COMPACT);

	for (char *quote; text && (quote = strchr(text, '"'));)
		*quote = '\'';
	assert_contains(text ?: "nothing", part);
	free(text);
	json_decref(value);
}

static void assert_assignment_after(unsigned int seconds, const char *part)
{
	struct dossier dossier;
	struct ruling_clock clock = load_after(seconds, &dossier);
	json_t *assignment = ruling__assignment(&dossier, &clock);
	struct request_error error;
	struct request *parsed = request__from_json(assignment, now_ns, &error);

	assert_int_equal(!parsed, !assignment);
	request__free(parsed);
	dossier__clear(&dossier);
	sql__execute(store, "UPDATE captures SET assignment = ?", "j", assignment);
	assert_has(assignment, part);
}

static void assert_outcome(const char *job, const char *part)
{
	struct dossier dossier;

	assert_int_equal(dossier__load(store, "c", job, &dossier), 0);
	assert_has(outcome__describe(&dossier), part);
	dossier__clear(&dossier);
}

static void it_is_done_only_once_the_chunks_are_stored(UNUSED void **state)
{
	two_nodes_have_the_job();
	ask("'job':'job'");
	store_chunk("a", "job");
	say("a", DONE RANK(0, 1));
	say("b", DONE RANK(1, 1));
	assert_false(closes_after(PATIENCE_S - 1));
	assert_outcome(NULL, "'state':'open'");
	assert_true(closes_after(2));
	assert_outcome(NULL, "missed rank 1 on node b: only 0 of its 1 chunks arrived");
	store_chunk("b", "job");
	assert_outcome(NULL, "'id':'c','state':'done'");
}

static void it_stays_done_when_later_messages_overtake_each_other(UNUSED void **state)
{
	ask("'job':'job'");
	store_chunk("a", "job");
	say("a", DONE RANK(0, 1));
	assert_outcome(NULL, "'id':'c','state':'done'");
	assert_int_equal(
		batch__store(batch__new((struct batch_header){ .node = "a", .sequence = 3 }),
			     store),
		0);
	assert_outcome(NULL, "'id':'c','state':'done'");
	assert_true(closes_after(0));
}

static void replays_and_forgetful_agents_change_nothing(UNUSED void **state)
{
	ask("'job':'job'");
	say("a", "'state':'recording','serial':5");
	say("a", "'state':'accepted','serial':4");
	assert_outcome(NULL, "'state':'recording'");
	agent_run = "2";
	say("a", DONE "'serial':1");
	store_chunk("a", "job");
	agent_run = "3";
	say("a", "'state':'refused','code':'expired'");
	assert_outcome(NULL, "'id':'c','state':'done'");
}

static void a_corrected_request_may_reuse_its_id(UNUSED void **state)
{
	say("a", "'state':'refused','code':'invalid','reason':'a typo'");
	assert_true(closes_after(0));
	assert_outcome(NULL, "missed node a: a typo");
	ask("'job':'job'");
	say("a", "'state':'recording'");
	assert_outcome(NULL, "'state':'open'");
}

static void unusable_statuses_are_refused(UNUSED void **state)
{
	const char *reason;

	assert_int_equal(statuses__take(store, "[", 1, now_ns, &reason), -EBADMSG);
	assert_int_equal(offer("a", "'version':2,'state':'done'"), -EBADMSG);
	assert_int_equal(offer("a", "'state':'resting'"), -EBADMSG);
	assert_int_equal(offer("a", "'state':'done','id':'../c'"), -EBADMSG);
	assert_int_equal(offer("", "'state':'done'"), -EBADMSG);
	say("a", "'state':'failed','processes':[7,{'rank':'x'}],'warnings':[1],'chunks':{}");
	assert_outcome(NULL, "'id':'c','state':'failed'");
}

static void the_most_advanced_rank_decides_the_first_step(UNUSED void **state)
{
	two_nodes_have_the_job();
	ask("'job':'job','steps':3");
	say("a", READY RANK(0, 9));
	assert_assignment_after(PATIENCE_S - 1, "nothing");
	say("b", READY RANK(1, 11));
	assert_assignment_after(0, "'start_step':12");
	assert_assignment_after(0, "nothing");
}

static void a_silent_node_delays_the_step_only_so_long(UNUSED void **state)
{
	two_nodes_have_the_job();
	ask("'job':'job','steps':3,'start_step':8,'warmup_steps':5,'round_up':100");
	say("a", READY RANK(0, 9));
	assert_assignment_after(PATIENCE_S + 1, "'start_step':100");
}

static void a_sample_goes_on_with_fewer_nodes(UNUSED void **state)
{
	ask("'gpu_nodes':2,'cpu_nodes':0,'wait':5");
	say("a", READY "'gpu':true");
	say("b", READY "'gpu':false");
	assert_assignment_after(4, "nothing");
	assert_assignment_after(2, "'nodes':['a']");
	say("b", "'state':'refused','code':'not_chosen'");
	say("a", DONE "'gpu':true");
	store_chunk("a", "job");
	assert_outcome(NULL, "'missed':[],'warnings':['the sample has 1 of the 2 GPU");
}

static void a_sample_may_find_no_node(UNUSED void **state)
{
	ask("'gpu_nodes':1,'wait':0");
	say("b", READY "'gpu':false");
	assert_assignment_after(1, "'nodes':[]");
	say("b", "'state':'refused','code':'not_chosen'");
	assert_outcome(NULL, "no node of the kind");
}

static void heartbeats_keep_a_long_capture_open(UNUSED void **state)
{
	ask("'job':'job','until_stopped':true");
	say("a", "'state':'recording'," RANK(0, 1));
	store_chunk("a", "job");
	for (int i = 0; i < 10; i++) {
		assert_false(closes_after(15));
		say("a", "'type':'heartbeat'");
	}
	assert_true(closes_after(11 + PATIENCE_S));
	assert_outcome(NULL, "missed rank 0 on node a: its agent fell silent");
}

static void bystanders_and_nodes_that_the_job_has_left_are_no_miss(UNUSED void **state)
{
	say("old", "'type':'heartbeat','jobs':{'job':[0]}");
	say("idle", "'type':'heartbeat','jobs':{}");
	say("mute", "'type':'heartbeat','jobs':{}");
	ask("'job':'job'");
	say("idle", "'state':'refused','code':'no_match'");
	say("a", DONE RANK(0, 1));
	store_chunk("a", "job");
	assert_true(closes_after(PATIENCE_S + 1));
	assert_outcome(NULL, "'id':'c','state':'done'");
	sql__script(store, "UPDATE jobs SET world_size = 4");
	assert_outcome(NULL, "missed ranks 1-3: in the job's world size");
}

static void jobs_may_share_the_id_of_their_own_captures(UNUSED void **state)
{
	struct dossier dossier;

	ask("'nodes':['a'],'until_stopped':true");
	store_chunk("a", "earlier");
	say("a", "'origin':'process'," DONE RANK(0, 1));
	assert_true(closes_after(0));
	say("a", "'origin':'process','state':'recording'," RANK(1, 1));
	assert_outcome("job", "'state':'open','origin':'process'");
	assert_outcome("earlier", "'id':'c','state':'done'");
	assert_int_equal(dossier__load(store, "c", "other", &dossier), -ENOENT);
	dossier__clear(&dossier);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(it_is_done_only_once_the_chunks_are_stored),
		TEST(it_stays_done_when_later_messages_overtake_each_other),
		TEST(replays_and_forgetful_agents_change_nothing),
		TEST(a_corrected_request_may_reuse_its_id),
		TEST(unusable_statuses_are_refused),
		TEST(the_most_advanced_rank_decides_the_first_step),
		TEST(a_silent_node_delays_the_step_only_so_long),
		TEST(a_sample_goes_on_with_fewer_nodes),
		TEST(a_sample_may_find_no_node),
		TEST(heartbeats_keep_a_long_capture_open),
		TEST(bystanders_and_nodes_that_the_job_has_left_are_no_miss),
		TEST(jobs_may_share_the_id_of_their_own_captures),
	};

	return stores__run_tests(tests);
}
