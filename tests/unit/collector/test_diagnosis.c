/* Single situations, each on a modelled job. test_seeded_runs.c measures how often it is right. */
#include <math.h>
#include <string.h>

#include "collector/diagnosis/diagnosis.h"
#include "collector/diagnosis/digest.h"
#include "tests/unit/collector/model_job.h"
#include "tests/unit/collector/stores.h"
#include "tests/unit/unit.h"

static struct diagnosis diagnosis;

static int tear_down(void **state)
{
	diagnosis__clear(&diagnosis);
	return stores__tear_down(state);
}

/* Eight ranks on the CPU, on two nodes, in tensor groups of two. */
static struct model job_with(enum plant plant)
{
	return (struct model){
		.fleet = { .job = "job",
			   .ranks = 8,
			   .ranks_per_node = 4,
			   .hz = 19,
			   .traced_s = 0.2 },
		.seed = 1,
		.tensor = 2,
		.stages = 1,
		.step_s = 0.5,
		.noise = 0.02,
		.host_share = 0.1,
		.plant = plant,
		.variant = 1,
		.culprit = 5,
		.onset_s = 80,
		.slowdown = 0.25,
	};
}

static void run(struct model model, int seconds)
{
	struct model_job *job = model_job__new(&model);

	assert_int_equal(store__begin(store), 0);
	for (int now_s = 5; now_s <= seconds; now_s += 5)
		model_job__run(job, store, now_s);
	assert_int_equal(store__commit(store), 0);
	model_job__free(job);
}

/* As a collector that has just started. Returns the gravest finding, or NULL. */
static const struct finding *look(int at_s)
{
	struct diagnoser *diagnoser = diagnoser__new("job", (struct diagnosis_options){ 0 });

	diagnosis__clear(&diagnosis);
	assert_int_equal(diagnoser__look(diagnoser, store, model__unix_ns(at_s), &diagnosis), 0);
	diagnoser__free(diagnoser);
	return diagnosis.findings.count ? diagnosis.findings.items : NULL;
}

static const struct finding *review(void)
{
	struct store_selection all = { .job = "job" };

	diagnosis__clear(&diagnosis);
	assert_int_equal(diagnosis__review(store, &all, model__unix_ns(1e5), NULL, &diagnosis), 0);
	return diagnosis.findings.count ? diagnosis.findings.items : NULL;
}

static void expect(const struct finding *finding, enum finding_cause cause, const char *summary)
{
	assert_int_equal(diagnosis.findings.count, 1);
	assert_string_equal(finding ? finding->summary : "", summary);
	assert_true(finding && finding->cause == cause);
}

static void expect_verdict(enum verdict_state state, const char *words)
{
	assert_int_equal(diagnosis.findings.count, 0);
	if (!strstr(diagnosis.verdict.reason, words))
		fail_msg("\"%s\" lacks \"%s\"", diagnosis.verdict.reason, words);
	assert_int_equal(diagnosis.verdict.state, state);
}

static bool says(const struct finding *finding, const char *words)
{
	vector__each(sentence, &finding->evidence)
		if (strstr(*sentence, words))
			return true;
	return false;
}

#define IN_AUGMENT "Rank 5 on node1 holds the job up in augment (data.py:77)."

static void a_finding_gives_its_place_and_cost(UNUSED void **state)
{
	const char *kind, *node, *function, *file;
	int rank, line;
	double percent;
	json_t *json;

	run(job_with(PLANT_SLOW_FUNCTION), 135);
	expect(look(135), CAUSE_PYTHON_FUNCTION, IN_AUGMENT);
	assert_true(says(diagnosis.findings.items, ", up from "));
	json = finding__json(diagnosis.findings.items);
	assert_int_equal(json_unpack(json, "{s:s, s:[i!], s:[s!], s:{s:f}, s:{s:s, s:s, s:i, s:n}}",
				     "kind", &kind, "ranks", &rank, "nodes", &node, "cost",
				     "percent", &percent, "where", "function", &function, "file",
				     &file, "line", &line, "kernel"),
			 0);
	assert_string_equal(kind, "straggler");
	assert_int_equal(rank, 5);
	assert_string_equal(node, "node1");
	assert_string_equal(function, "augment");
	assert_string_equal(file, "/job/data.py");
	assert_int_equal(line, 77);
	assert_true(fabs(percent - 20) < 3); /* a quarter more is a fifth of the whole */
	json_decref(json);
}

static void a_short_job_is_judged_once_it_has_ended(UNUSED void **state)
{
	struct model model = job_with(PLANT_SLOW_FUNCTION);

	model.fleet.hz = 99;
	model.onset_s = 0;
	model.end_s = 7;
	run(model, 15);
	expect(look(15), CAUSE_PYTHON_FUNCTION, IN_AUGMENT);
	assert_true(diagnosis.ended);
	expect(review(), CAUSE_PYTHON_FUNCTION, IN_AUGMENT);
}

static void three_steps_are_too_few(UNUSED void **state)
{
	struct model model = job_with(PLANT_SLOW_FUNCTION);

	model.onset_s = 0;
	model.end_s = 1.5;
	run(model, 15);
	review();
	expect_verdict(VERDICT_TOO_LITTLE_EVIDENCE, "Too few steps");
}

static void nothing_is_said_without_data(UNUSED void **state)
{
	look(0);
	expect_verdict(VERDICT_TOO_LITTLE_EVIDENCE, "no always-on profiles");
	review();
	expect_verdict(VERDICT_TOO_LITTLE_EVIDENCE, "no always-on profiles");
	run(job_with(PLANT_NOTHING), 65);
	look(65);
	expect_verdict(VERDICT_HEALTHY, "None of the 8 ranks");
	look(200);
	expect_verdict(VERDICT_TOO_LITTLE_EVIDENCE, "No agent has reported");
}

static void a_silent_agent_leaves_doubt(UNUSED void **state)
{
	run(job_with(PLANT_SILENT_AGENT), 135);
	look(135);
	expect_verdict(VERDICT_TOO_LITTLE_EVIDENCE, "no agent reports on the other 4");
}

static void a_slow_gpu_is_named_with_its_kernel(UNUSED void **state)
{
	struct model model = job_with(PLANT_SLOW_GPU);

	model.fleet.gpu = model.fleet.device_times = true;
	run(model, 135);
	expect(look(135), CAUSE_SLOW_GPU, "Rank 5 on node1 holds the job up with a slow GPU.");
	assert_string_equal(diagnosis.findings.items->where.kernel, "sm90_xmma_gemm");
}

static void a_slow_gpu_that_nothing_shows_is_not_guessed(UNUSED void **state)
{
	struct model model = job_with(PLANT_SLOW_GPU);

	model.fleet.gpu = true;
	run(model, 135);
	look(135);
	assert_int_equal(diagnosis.findings.count, 1);
	assert_int_equal(diagnosis.findings.items->kind, FINDING_JOB_SLOWDOWN);
	assert_int_equal(diagnosis.findings.items->ranks.count, 0);
	assert_true(says(diagnosis.findings.items, "one slow GPU cannot be ruled out"));
}

static void it_needs_neither_steps_nor_waits(UNUSED void **state)
{
	struct model model = job_with(PLANT_SLOW_FUNCTION);

	model.fleet.no_offcpu = model.fleet.no_steps = true;
	run(model, 135);
	expect(look(135), CAUSE_PYTHON_FUNCTION, IN_AUGMENT);
}

static void long_steps_are_no_hang_and_are_still_compared(UNUSED void **state)
{
	struct model model = job_with(PLANT_SLOW_FUNCTION);

	model.step_s = 25;
	model.onset_s = 200;
	run(model, 500);
	expect(review(), CAUSE_PYTHON_FUNCTION, IN_AUGMENT);
}

static void one_starved_rank_of_two_is_not_a_starved_job(UNUSED void **state)
{
	struct model model = job_with(PLANT_SLOW_LOADER);

	model.fleet.ranks = 2;
	model.tensor = model.culprit = 1;
	model.slowdown = 1;
	run(model, 135);
	expect(look(135), CAUSE_DATA_LOADER,
	       "Rank 1 on node0 holds the job up by waiting for data.");
}

static void a_hang_is_followed_through_its_victims(UNUSED void **state)
{
	struct model model = job_with(PLANT_RANK_MISSING);

	model.variant = 2;
	run(model, 400);
	expect(look(400), CAUSE_RANK_MISSING,
	       "Rank 5 on node1 is missing from a collective, and the job hangs.");
	assert_string_equal(diagnosis.findings.items->where.function, "wait_for_lock");
	assert_true(says(diagnosis.findings.items, "Rank 5 has not entered AllGather"));
	assert_in_range(diagnosis.findings.items->start_ns, model__unix_ns(80), model__unix_ns(82));
}

static void a_review_remembers_what_has_passed(UNUSED void **state)
{
	struct model model = job_with(PLANT_GC);

	model.end_s = 140;
	run(model, 150);
	model = job_with(PLANT_NOTHING);
	model.fleet.job = "another";
	model.seed = 2;
	run(model, 300);
	expect(review(), CAUSE_GC,
	       "Rank 5 on node1 holds the job up with pauses for Python's garbage collector.");
	assert_in_range(diagnosis.findings.items->start_ns, model__unix_ns(50), model__unix_ns(90));
	assert_in_range(diagnosis.findings.items->end_ns, model__unix_ns(140), model__unix_ns(150));
}

static int add_row(const struct digest_row *row, void *sum)
{
	if (row->rank == 5)
		digest__add(sum, &row->digest);
	return 0;
}

static void a_digest_adds_up(UNUSED void **state)
{
	struct model model = job_with(PLANT_ALL_STARVED);
	struct store_selection all = { .job = "job" };
	struct digest sum = { 0 };

	assert_true(isnan(digest__step_ns(&sum)) && isnan(digest__idle_share(&sum)));
	model.fleet.gpu = model.fleet.nvml = true;
	model.onset_s = 0;
	run(model, 105);
	assert_int_equal(digest__each(store, &all, add_row, &sum), 0);
	assert_true(sum.observed_ns == 100e9 && sum.timed_ns == 0);
	assert_true(fabs(digest__step_ns(&sum) / 0.625e9 - 1) < 0.1);
	assert_true(fabs(digest__host_share(&sum, ACTIVITY_DATA_LOADER) - 0.2) < 0.03);
	assert_true(fabs(digest__idle_share(&sum) - 0.28) < 0.05);
}

static int add_rank(const struct digest_row *row, void *ranks)
{
	*(uint64_t *)ranks |= UINT64_C(1) << row->rank;
	return 0;
}

static void an_overview_of_many_jobs_samples_agents_evenly(UNUSED void **state)
{
	const struct store_selection all = { .job = "job" };
	struct digest_sample alone = { .jobs = 1 }, among_many = { .jobs = 64 };
	uint64_t ranks = 0;

	for (int32_t rank = 0; rank < 16; rank++) {
		char node[] = { (char)('a' + rank), 0 };
		struct batch *batch = batch__new((struct batch_header){ .node = node });
		uint32_t thread = batch__thread(
			batch, (struct batch_thread){ .pid = 1, .tid = 1, .rank = rank });

		batch__total(batch, WIRE__KIND__KIND_SAMPLE, thread, "main", 1);
		assert_int_equal(batch__store(batch, store), 0);
	}
	assert_int_equal(digest__sample(store, &all, &among_many, add_rank, &ranks), 0);
	assert_true(among_many.agents == 16 && among_many.read == 4);
	assert_int_equal(ranks, 0x4444);
	assert_int_equal(digest__sample(store, &all, &alone, add_rank, &ranks), 0);
	assert_int_equal(ranks, 0xffff);
}

static void absurd_figures_do_no_harm(UNUSED void **state)
{
	for (uint64_t window = 0; window < 8; window++) {
		struct batch *batch = batch__new(
			(struct batch_header){ .sequence = window + 1,
					       .start_ns = model__unix_ns(10.0 * (double)window) });

		for (uint32_t i = 0; i < 3 * (WIRE__KIND__KIND_MEMBER + 1); i++) {
			struct batch_thread who = { .pid = 1 + i % 3,
						    .tid = 1 + i % 3,
						    .rank = INT32_MAX - (int32_t)(i % 3),
						    .world_size = UINT32_MAX };
			Wire__Total *total =
				batch__total(batch, i / 3, batch__thread(batch, who),
					     "f\x1b[31m (/a\".py:1)", i % 2 ? UINT64_MAX : 0);

			total->name = batch__string(batch, "k");
			total->duration_ns = (i + window) % 4 ? 1e300 : 0;
		}
		assert_int_equal(batch__store(batch, store), 0);
	}
	look(80);
	review();
	vector__each(finding, &diagnosis.findings) {
		json_t *json = finding__json(finding);

		assert_non_null(json);
		json_decref(json);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, stores__set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_finding_gives_its_place_and_cost),
		TEST(a_short_job_is_judged_once_it_has_ended),
		TEST(three_steps_are_too_few),
		TEST(nothing_is_said_without_data),
		TEST(a_silent_agent_leaves_doubt),
		TEST(a_slow_gpu_is_named_with_its_kernel),
		TEST(a_slow_gpu_that_nothing_shows_is_not_guessed),
		TEST(it_needs_neither_steps_nor_waits),
		TEST(long_steps_are_no_hang_and_are_still_compared),
		TEST(one_starved_rank_of_two_is_not_a_starved_job),
		TEST(a_hang_is_followed_through_its_victims),
		TEST(a_review_remembers_what_has_passed),
		TEST(a_digest_adds_up),
		TEST(an_overview_of_many_jobs_samples_agents_evenly),
		TEST(absurd_figures_do_no_harm),
	};

	return stores__run_tests(tests);
}
