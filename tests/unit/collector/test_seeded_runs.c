/*
 * Plants each fault in many modelled jobs, and watches them as a collector would.
 * LOCKSTEP_FIRST_SEED and LOCKSTEP_SEEDS choose other runs, and more of them.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "collector/diagnosis/diagnosis.h"
#include "tests/unit/collector/model_job.h"
#include "tests/unit/common/folder.h"
#include "tests/unit/unit.h"

#define SEEDS 12
#define LOOK_EVERY_S 3
#define STRAGGLER_S 60
#define HANG_S 30
#define HEALTHY_S 100
#define TARGET 0.95

struct expectation {
	const char *name;
	enum finding_kind kind;
	enum finding_cause cause; /* CAUSE_UNKNOWN for any */
	double within_s;
	const char *function;
};

static const struct expectation expectations[PLANT_COUNT] = {
	[PLANT_SLOW_GPU] = { "slow GPU", FINDING_STRAGGLER, CAUSE_SLOW_GPU, STRAGGLER_S },
	[PLANT_SLOW_FUNCTION] = { "slow function", FINDING_STRAGGLER, CAUSE_PYTHON_FUNCTION,
				  STRAGGLER_S, "augment" },
	[PLANT_GC] = { "GC pauses", FINDING_STRAGGLER, CAUSE_GC, STRAGGLER_S, "prepare" },
	[PLANT_SLOW_LOADER] = { "slow loader", FINDING_STRAGGLER, CAUSE_DATA_LOADER, STRAGGLER_S,
				"train" },
	[PLANT_CONTENTION] = { "CPU contention", FINDING_STRAGGLER, CAUSE_CPU_CONTENTION,
			       STRAGGLER_S },
	[PLANT_THROTTLING] = { "CPU throttling", FINDING_STRAGGLER, CAUSE_CPU_THROTTLING,
			       STRAGGLER_S },
	[PLANT_RANK_MISSING] = { "rank missing", FINDING_HANG, CAUSE_RANK_MISSING, HANG_S },
	[PLANT_OTHER_COLLECTIVE] = { "other collective", FINDING_HANG, CAUSE_DIFFERENT_COLLECTIVE,
				     HANG_S },
	[PLANT_DEATH] = { "dead rank", FINDING_DEAD_RANK, CAUSE_UNKNOWN, HANG_S },
	[PLANT_NODE_DEATH] = { "dead node", FINDING_DEAD_RANK, CAUSE_NODE_SILENT, HANG_S },
	[PLANT_ALL_INSIDE] = { "all inside", FINDING_HANG, CAUSE_ALL_INSIDE, HANG_S },
	[PLANT_SLOW_NETWORK] = { "slow network", FINDING_JOB_SLOWDOWN, CAUSE_UNKNOWN, STRAGGLER_S },
	[PLANT_HEAVY_STAGE] = { "heavy stage", FINDING_IMBALANCE, CAUSE_UNEVEN_WORK, STRAGGLER_S },
	[PLANT_ALL_STARVED] = { "all starved", FINDING_GPU_IDLE, CAUSE_DATA_LOADER, STRAGGLER_S },
	[PLANT_NOTHING] = { "steady" },
	[PLANT_START_UP] = { "start-up" },
	[PLANT_CHECKPOINT] = { "checkpoint" },
	[PLANT_EVALUATION] = { "evaluation" },
	[PLANT_END] = { "normal end" },
	[PLANT_CANCEL] = { "cancelled" },
	[PLANT_SILENT_AGENT] = { "silent agent" },
	[PLANT_LOST_MESSAGES] = { "lost messages" },
	[PLANT_HIDDEN_LOGGING] = { "hidden logging" },
};

/* Of one run, or summed over many. */
struct score {
	int runs;
	int right;     /* the kind and the ranks, in time, with no other rank blamed at any look */
	int explained; /* and the cause and the function */
	int blamed;    /* a rank that was innocent */
	int noisy;     /* a finding of any kind while nothing was wrong */
	double total_s, longest_s;
};

static uint64_t setting(const char *name, uint64_t fallback)
{
	const char *text = getenv(name);

	return text ? strtoull(text, NULL, 10) : fallback;
}

static bool names_culprit(const struct model *model, const struct finding *finding)
{
	size_t node = (size_t)model->fleet.ranks_per_node;
	int group = model->fleet.ranks / model->stages / model->tensor;
	bool found = false;

	vector__each(rank, &finding->ranks)
		found |= *rank == model->culprit;
	if (model->plant == PLANT_NODE_DEATH)
		return found && finding->ranks.count == node && finding->nodes.count == 1;
	/* When two ranks disagree, neither is in the minority. */
	if (model->plant == PLANT_OTHER_COLLECTIVE && group == 2 && model->tensor <= 2)
		return found && finding->ranks.count == 2;
	return found && finding->ranks.count == 1;
}

static bool blames(const struct finding *finding)
{
	return finding->ranks.count && finding->kind != FINDING_GPU_IDLE;
}

static bool is_expected(const struct model *model, const struct finding *finding)
{
	/* Short GPU windows may time too few collectives to show which stage is heavy. */
	if (model->plant == PLANT_HEAVY_STAGE && finding->kind == FINDING_JOB_SLOWDOWN)
		return true;
	if (model->plant == PLANT_ALL_STARVED)
		return finding->cause == CAUSE_DATA_LOADER && !blames(finding);
	return finding->kind == expectations[model->plant].kind &&
	       (model->plant < PLANT_ALL_INSIDE ? names_culprit(model, finding) : !blames(finding));
}

static bool is_explained(const struct model *model, const struct finding *finding)
{
	const struct expectation *expected = &expectations[model->plant];

	return (!expected->cause || finding->cause == expected->cause) &&
	       (!expected->function || !strcmp(finding->where.function ?: "", expected->function));
}

static void tell(const struct model *model, uint64_t seed, const char *what, const char *summary)
{
	printf("  %s, seed %d (%d ranks, tensor %d, stages %d, %s, step %.2f s, +%.0f%%, rank %d): "
	       "%s %s\n",
	       expectations[model->plant].name, (int)seed, model->fleet.ranks, model->tensor,
	       model->stages,
	       !model->fleet.gpu           ? "CPU"
	       : model->fleet.device_times ? "sampled"
					   : "on-demand",
	       model->step_s, 100 * model->slowdown, model->culprit, what, summary);
}

static void mark(const struct model *model, uint64_t seed, const struct finding *finding,
		 double since_s, struct score *score)
{
	bool is_faulty = model->plant < PLANT_NOTHING && since_s >= 0;

	if (is_faulty && is_expected(model, finding)) {
		if (!score->right)
			score->total_s = score->longest_s = since_s;
		score->right = 1;
		score->explained = is_explained(model, finding);
	} else if (blames(finding) && !score->blamed++) {
		tell(model, seed, "wrongly:", finding->summary);
	}
	if (!is_faulty && !score->noisy++ && !blames(finding))
		tell(model, seed, "needlessly:", finding->summary);
}

static struct score watch(struct store *store, enum plant plant, uint64_t seed)
{
	struct model model = model__draw(plant, seed);
	double within_s = plant < PLANT_NOTHING ? expectations[plant].within_s : HEALTHY_S;
	struct score score = { .runs = 1 };
	struct diagnoser *diagnoser;
	struct model_job *job;

	model.fleet.job = "job";
	job = model_job__new(&model);
	diagnoser = diagnoser__new("job", (struct diagnosis_options){ 0 });
	assert_int_equal(store__begin(store), 0);
	for (int now_s = LOOK_EVERY_S;; now_s += LOOK_EVERY_S) {
		struct diagnosis diagnosis;
		double since_s;

		model_job__run(job, store, now_s);
		since_s = now_s - model_job__began_s(job);
		if (since_s > within_s)
			break;
		assert_int_equal(
			diagnoser__look(diagnoser, store, model__unix_ns(now_s), &diagnosis), 0);
		vector__each(finding, &diagnosis.findings)
			mark(&model, seed, finding, since_s, &score);
		diagnosis__clear(&diagnosis);
	}
	store__rollback(store);
	diagnoser__free(diagnoser);
	model_job__free(job);
	if (plant < PLANT_NOTHING && !score.explained)
		tell(&model, seed, score.right ? "not explained" : "not found in time", "");
	if (score.blamed)
		score = (struct score){ .runs = 1, .blamed = 1, .noisy = score.noisy };
	score.noisy = !!score.noisy;
	return score;
}

static void add(struct score *sum, struct score part)
{
	sum->runs += part.runs;
	sum->right += part.right;
	sum->explained += part.explained;
	sum->blamed += part.blamed;
	sum->noisy += part.noisy;
	sum->total_s += part.total_s;
	sum->longest_s = fmax(sum->longest_s, part.longest_s);
}

static void show(const char *name, struct score score)
{
	printf("%-18s %5d %6d %10d %7d %6d %7.0f %10.0f\n", name, score.runs, score.right,
	       score.explained, score.blamed, score.noisy, score.total_s / fmax(score.right, 1),
	       score.longest_s);
}

static struct score watch_all(enum plant first, enum plant end)
{
	uint64_t first_seed = setting("LOCKSTEP_FIRST_SEED", 1),
		 seeds = setting("LOCKSTEP_SEEDS", SEEDS);
	struct score scores[PLANT_COUNT] = { 0 }, all = { 0 };
	char *folder = folder__new();
	struct store *store;

	assert_int_equal(store__open(folder, STORE_WRITE, &store), 0);
	for (enum plant plant = first; plant < end; plant++)
		for (uint64_t seed = first_seed; seed < first_seed + seeds; seed++)
			add(&scores[plant], watch(store, plant, seed));
	store__free(store);
	folder__free(folder);
	printf("%-18s  RUNS  RIGHT  EXPLAINED  BLAMED  NOISY  MEAN S  LONGEST S\n", "SIMULATED");
	for (enum plant plant = first; plant < end; plant++) {
		show(expectations[plant].name, scores[plant]);
		add(&all, scores[plant]);
	}
	show("all", all);
	return all;
}

static void names_the_culprit_in_time(UNUSED void **state)
{
	struct score score = watch_all(0, PLANT_ALL_INSIDE);

	assert_true(score.right >= TARGET * score.runs);
	assert_true(score.explained >= TARGET * score.runs);
}

static void finds_faults_that_have_no_culprit(UNUSED void **state)
{
	struct score score = watch_all(PLANT_ALL_INSIDE, PLANT_NOTHING);

	assert_int_equal(score.blamed, 0);
	assert_true(score.right >= TARGET * score.runs);
}

static void blames_no_one_in_a_healthy_job(UNUSED void **state)
{
	struct score score = watch_all(PLANT_NOTHING, PLANT_COUNT);

	assert_int_equal(score.blamed, 0);
	assert_true(score.noisy <= (1 - TARGET) * score.runs);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_the_culprit_in_time),
		cmocka_unit_test(finds_faults_that_have_no_culprit),
		cmocka_unit_test(blames_no_one_in_a_healthy_job),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
