#include <string.h>

#include "agent/pods/pod.h"
#include "agent/processes/identity.h"
#include "common/macros.h"
#include "tests/unit/unit.h"

/* Both arguments are words separated by spaces. */
static struct identity started(const char *command, const char *variables,
			       const struct identity *parent)
{
	char arguments[256], environment[1024];
	struct identity forked;

	for (size_t i = 0; i <= strlen(command); i++)
		arguments[i] = (char)(command[i] == ' ' ? '\0' : command[i]);
	for (size_t i = 0; i <= strlen(variables); i++)
		environment[i] = (char)(variables[i] == ' ' ? '\0' : variables[i]);
	if (parent)
		forked = identity__fork(parent);
	return identity__find((struct string_block){ arguments, strlen(command) + 1 },
			      (struct string_block){ environment, strlen(variables) + 1 },
			      parent ? &forked : NULL);
}

#define SLURM "SLURM_JOB_ID=77 SLURM_PROCID=0 SLURM_NTASKS=2"
#define TORCH "TORCHELASTIC_RUN_ID=gpt RANK=3 LOCAL_RANK=1 WORLD_SIZE=8"

static void test_each_launcher_gives_a_job_and_a_rank(void **state UNUSED)
{
	static const struct {
		const char *variables, *job;
		int rank, world_size;
	} cases[] = {
		{ TORCH, "gpt", 3, 8 },
		{ "TORCHELASTIC_RUN_ID=none MASTER_ADDR=n1 MASTER_PORT=29500 RANK=1",
		  "torch-n1-29500", 1, 0 },
		{ SLURM, "slurm-77", 0, 2 },
		{ SLURM " " TORCH, "slurm-77", 3, 8 },
		{ "PMIX_NAMESPACE=a@1 OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=6", "mpi-a@1", 5,
		  6 },
		{ "PMI_KVSNAME=kvs_9 PMI_RANK=1 PMI_SIZE=4", "mpi-kvs_9", 1, 4 },
		{ SLURM " OMPI_COMM_WORLD_RANK=5", "slurm-77", 5, 0 },
		{ "RAY_JOB_ID=02000000", "ray-02000000", -1, 0 },
		{ "HOSTNAME=fine-tune-12 JOB_COMPLETION_INDEX=12", "fine-tune", 12, 0 },
		{ "HOSTNAME=node-7 JOB_COMPLETION_INDEX=12", "", 12, 0 },
		{ SLURM " LOCKSTEP_JOB=mine " TORCH, "mine", 3, 8 },
		{ "LOCKSTEP_JOB=none LOCKSTEP_RANK=4 RANK=1", "none", 4, 0 },
		{ "LOCKSTEP_JOB= " SLURM, "slurm-77", 0, 2 },
		{ "RANK=-1 WORLD_SIZE=4", "", -1, 0 },
		{ "RANK=first SLURM_PROCID=2", "", 2, 0 },
		{ "RANK=99999999999", "", -1, 0 },
		{ "NODE_RANK=0 LOCAL_RANK=1 WORLD_SIZE=2", "", 1, 2 },
		{ "NODE_RANK=1 LOCAL_RANK=1 WORLD_SIZE=4", "", -1, 0 },
		{ "LOCAL_RANK=1", "", -1, 0 },
		{ "RANK=4 WORLD_SIZE=2", "", 4, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct identity identity = started("python train.py", cases[i].variables, NULL);

		assert_string_equal(identity.job, cases[i].job);
		assert_int_equal(identity.job_declared, cases[i].job[0] != '\0');
		assert_int_equal(identity.rank, cases[i].rank);
		assert_int_equal(identity.world_size, cases[i].world_size);
		assert_false(identity__is_helper(&identity));
	}
}

static void test_a_launcher_has_a_job_but_no_rank(void **state UNUSED)
{
	static const char *const commands[] = {
		"/usr/bin/srun python train.py",
		"mpirun -n 4 ./solver",
		"python -W ignore -X faulthandler -m torch.distributed.run train.py",
		"/venv/bin/python3.11 /venv/bin/torchrun train.py",
		"python -u -m torch.distributed.run train.py",
	};

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		struct identity launcher = started(commands[i], SLURM, NULL);
		struct identity task = started("python train.py srun", SLURM, &launcher);

		assert_string_equal(launcher.job, "slurm-77");
		assert_int_equal(launcher.rank, -1);
		assert_int_equal(task.rank, 0);
		assert_false(identity__is_helper(&task));
	}
}

static void test_a_child_that_inherits_its_rank_is_a_helper(void **state UNUSED)
{
	struct identity rank = started("python train.py", TORCH, NULL);
	struct identity forked = identity__fork(&rank);
	struct identity shell = started("sh -c compile", TORCH, &rank);
	struct identity compiler = started("ptxas kernel.ptx", TORCH, &shell);

	assert_int_equal(forked.rank, 3);
	assert_true(identity__is_helper(&forked));
	assert_true(identity__is_helper(&compiler));
}

static void test_a_wrapper_hands_its_rank_on(void **state UNUSED)
{
	struct identity shell = started("/bin/bash run.sh", TORCH, NULL);
	struct identity rank = started("python train.py", TORCH, &shell);

	assert_true(identity__is_helper(&shell));
	assert_false(identity__is_helper(&rank));
}

static void test_a_child_that_is_given_a_rank_is_no_helper(void **state UNUSED)
{
	struct identity parent = started("python spawn.py", SLURM, NULL);
	struct identity first = started("python train.py", SLURM " RANK=0", &parent);
	struct identity second = started("python train.py", SLURM " RANK=1", &first);

	assert_false(identity__is_helper(&first));
	assert_false(identity__is_helper(&second));
}

static void test_a_child_with_no_environment_stays_in_the_job(void **state UNUSED)
{
	struct identity rank = started("python train.py", TORCH, NULL);
	struct identity child = started("gzip", "", &rank);

	assert_string_equal(child.job, "gpt");
	assert_int_equal(child.rank, -1);
}

static void test_other_variables_are_not_kept(void **state UNUSED)
{
	struct identity identity = started(
		"python", "TOKEN=secret MY_LOCKSTEP_JOB=secret LOCKSTEP_JOBS=secret RANKS=1", NULL);

	assert_null(memmem(identity.job, sizeof(identity.job), "secret", strlen("secret")));
	assert_int_equal(identity.rank, -1);
}

static void test_cut_and_long_input_is_bounded(void **state UNUSED)
{
	const struct string_block nothing = { NULL, 0 }, cut = { "RANK=123", 7 };
	char variables[600] = "LOCKSTEP_JOB=";

	assert_int_equal(identity__find(cut, cut, NULL).rank, -1);
	assert_int_equal(identity__find(nothing, nothing, NULL).rank, -1);
	memset(variables + strlen(variables), 'x', 500);
	struct identity identity = started("python", variables, NULL);

	assert_int_equal(strlen(identity.job), IDENTITY_JOB_BYTES - 1);
}

static struct identity in_pod(const char *command, const char *variables,
			      const struct identity *parent, struct pod pod)
{
	struct identity own = started(command, variables, parent);

	return identity__in_pod(&own, &pod);
}

static void test_a_pod_gives_the_job_and_any_rank_that_is_missing(void **state UNUSED)
{
	const struct pod worker = {
		.job = "ml/gpt-1", .rank = 5, .container = "a", .is_main = true
	};
	const struct pod sidecar = { .job = "ml/gpt-1", .rank = 5, .container = "proxy" };
	struct identity shell = started("sh", "", NULL),
			python = started("python t.py", "", &shell);
	struct identity found = in_pod("python t.py", TORCH, NULL, worker);

	assert_string_equal(found.job, "ml/gpt-1");
	assert_int_equal(found.rank, 3);
	assert_string_equal(in_pod("python", "LOCKSTEP_JOB=mine", NULL, worker).job, "mine");

	found = in_pod("python t.py", "", &shell, worker);
	assert_true(found.rank == 5 && !identity__is_helper(&found));
	found = in_pod("python loader.py", "", &python, worker);
	assert_true(found.rank == 5 && identity__is_helper(&found));
	assert_int_equal(in_pod("torchrun t.py", "", NULL, worker).rank, -1);
	assert_int_equal(in_pod("envoy", "", NULL, sidecar).rank, -1);

	found = in_pod("python t.py", "JOB_COMPLETION_INDEX=1", NULL, worker);
	assert_true(found.rank == 5 && !identity__is_helper(&found));
	found = in_pod("envoy", "JOB_COMPLETION_INDEX=1", NULL, sidecar);
	assert_true(identity__is_helper(&found));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_pod_gives_the_job_and_any_rank_that_is_missing),
		cmocka_unit_test(test_each_launcher_gives_a_job_and_a_rank),
		cmocka_unit_test(test_a_launcher_has_a_job_but_no_rank),
		cmocka_unit_test(test_a_child_that_inherits_its_rank_is_a_helper),
		cmocka_unit_test(test_a_wrapper_hands_its_rank_on),
		cmocka_unit_test(test_a_child_that_is_given_a_rank_is_no_helper),
		cmocka_unit_test(test_a_child_with_no_environment_stays_in_the_job),
		cmocka_unit_test(test_other_variables_are_not_kept),
		cmocka_unit_test(test_cut_and_long_input_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
