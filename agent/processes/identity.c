#include "agent/processes/identity.h"

#include <stdio.h>
#include <string.h>

#include "agent/pods/pod.h"
#include "common/macros.h"
#include "common/units.h"

/* The variables in these two tables and in name_job() are the allow-list. Earlier rows win. */
static const struct {
	const char *variable, *prefix;
} job_rows[] = {
	{ "LOCKSTEP_JOB", "" },        { "SLURM_JOB_ID", "slurm-" },
	{ "TORCHELASTIC_RUN_ID", "" }, { "RAY_JOB_ID", "ray-" },
	{ "PMIX_NAMESPACE", "mpi-" },  { "OMPI_MCA_ess_base_jobid", "mpi-" },
	{ "PMI_KVSNAME", "mpi-" },
};

/* Inner launchers come first: torchrun runs under srun, and mpirun inside a Slurm job. */
static const struct {
	const char *rank, *world_size;
	const char *node; /* if set, the row counts within a node, so it holds only on node 0 */
} rank_rows[] = {
	{ "LOCKSTEP_RANK", "LOCKSTEP_WORLD_SIZE", NULL },
	{ "RANK", "WORLD_SIZE", NULL },
	{ "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", NULL },
	{ "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", NULL },
	{ "PMI_RANK", "PMI_SIZE", NULL },
	{ "SLURM_PROCID", "SLURM_NTASKS", NULL },
	{ "PMIX_RANK", "WORLD_SIZE", NULL },
	{ "JOB_COMPLETION_INDEX", "WORLD_SIZE", NULL },
	{ "LOCAL_RANK", "WORLD_SIZE", "NODE_RANK" }, /* Lightning */
};

/* These start ranks. A rank in their own environment is that of the node or of the batch script. */
static const char *const launchers[] = {
	"torchrun",
	"torch.distributed.run",
	"torch.distributed.launch",
	"deepspeed",
	"deepspeed.launcher.launch",
	"accelerate",
	"srun",
	"slurmstepd",
	"mpirun",
	"mpiexec",
	"mpiexec.hydra",
	"hydra_pmi_proxy",
	"orterun",
	"orted",
	"prterun",
	"prted",
	"raylet",
	"gcs_server",
	"ray",
	"sshd",
	NULL,
};

static const char *const wrappers[] = {
	"sh",          "bash",      "dash",    "zsh",      "ash",  "env",   "time", "timeout",
	"nohup",       "numactl",   "taskset", "sudo",     "uv",   "conda", "tini", "dumb-init",
	"singularity", "apptainer", "nsys",    "lockstep", "runc", "crun",  NULL,
};

/* The first string for NULL, and NULL after the last. */
static const char *next_string(struct string_block block, const char *string)
{
	size_t offset = string ? (size_t)(string - block.data) + strlen(string) + 1 : 0;

	if (offset >= block.bytes || !memchr(block.data + offset, 0, block.bytes - offset))
		return NULL;
	return block.data + offset;
}

/* NULL if it is unset or empty. */
static const char *variable(struct string_block environment, const char *name)
{
	size_t length = strlen(name);

	for (const char *entry = NULL; (entry = next_string(environment, entry));) {
		if (!strncmp(entry, name, length) && entry[length] == '=')
			return entry[length + 1] ? entry + length + 1 : NULL;
	}
	return NULL;
}

/* -1 unless it is a whole number that fits. */
static int32_t number(struct string_block environment, const char *name)
{
	const char *text = variable(environment, name);
	int64_t value;

	if (!text || units__parse_integer(text, &value) || value < 0 || value > INT32_MAX)
		return -1;
	return (int32_t)value;
}

/* The pods of an Indexed Job have the host name JOB-INDEX. */
static bool name_indexed_job(struct string_block environment, char *job)
{
	const char *index = variable(environment, "JOB_COMPLETION_INDEX");
	const char *host = variable(environment, "HOSTNAME");
	const char *dash = host ? strrchr(host, '-') : NULL;

	if (!index || !dash || dash == host || strcmp(dash + 1, index) != 0)
		return false;
	snprintf(job, IDENTITY_JOB_BYTES, "%.*s", (int)(dash - host), host);
	return true;
}

static bool name_job(struct string_block environment, char *job)
{
	const char *address, *port;

	for (size_t i = 0; i < ARRAY_SIZE(job_rows); i++) {
		const char *value = variable(environment, job_rows[i].variable);

		/* "none" is what torchrun sets when it has no --rdzv-id. */
		if (!value || (!strcmp(value, "none") &&
			       !strcmp(job_rows[i].variable, "TORCHELASTIC_RUN_ID")))
			continue;
		snprintf(job, IDENTITY_JOB_BYTES, "%s%s", job_rows[i].prefix, value);
		return true;
	}
	if (name_indexed_job(environment, job))
		return true;
	address = variable(environment, "MASTER_ADDR");
	port = variable(environment, "MASTER_PORT");
	if (!address || !port)
		return false;
	snprintf(job, IDENTITY_JOB_BYTES, "torch-%s-%s", address, port);
	return true;
}

static const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* For Python, that is its script or module. */
static const char *program_name(struct string_block arguments)
{
	const char *first = next_string(arguments, NULL), *argument = first;

	if (!first)
		return "";
	if (strncmp(base_name(first), "python", strlen("python")) != 0)
		return base_name(first);
	while ((argument = next_string(arguments, argument)) && strcmp(argument, "-c") != 0) {
		if (argument[0] != '-')
			return base_name(argument);
		if (!strcmp(argument, "-W") || !strcmp(argument, "-X")) /* each takes a value */
			argument = next_string(arguments, argument) ?: argument;
	}
	return base_name(first);
}

static bool is_listed(const char *const *names, const char *name)
{
	while (*names && strcmp(*names, name) != 0)
		names++;
	return *names;
}

static void find_rank(struct identity *identity, struct string_block environment)
{
	for (size_t i = 0; i < ARRAY_SIZE(rank_rows); i++) {
		int32_t rank = number(environment, rank_rows[i].rank), world_size;

		if (rank < 0 || (rank_rows[i].node && number(environment, rank_rows[i].node) != 0))
			continue;
		world_size = number(environment, rank_rows[i].world_size);
		identity->rank = rank;
		identity->rank_source = rank_rows[i].rank;
		identity->world_size = world_size > rank ? (uint32_t)world_size : 0;
		return;
	}
}

static bool same_rank(const struct identity *identity, const struct identity *other)
{
	return identity->rank >= 0 && identity->rank == other->rank &&
	       identity->rank_source == other->rank_source &&
	       (!identity->job_declared || !strcmp(identity->job, other->job));
}

struct identity identity__fork(const struct identity *parent)
{
	struct identity child = *parent;

	child.inherited = parent->rank >= 0 && (parent->inherited || !parent->wrapper);
	child.descended = parent->descended || !(parent->wrapper || parent->launcher);
	return child;
}

struct identity identity__find(struct string_block arguments, struct string_block environment,
			       const struct identity *before)
{
	const char *program = program_name(arguments);
	struct identity identity = { .rank = -1, .wrapper = is_listed(wrappers, program) };

	identity.job_declared = name_job(environment, identity.job);
	identity.job_explicit = variable(environment, "LOCKSTEP_JOB");
	identity.launcher = is_listed(launchers, program);
	if (!identity.launcher)
		find_rank(&identity, environment);
	if (!before)
		return identity;
	identity.inherited = before->inherited && same_rank(&identity, before);
	identity.descended = before->descended;
	/* A child that was given an empty environment still belongs to the job. */
	if (!identity.job_declared) {
		memcpy(identity.job, before->job, sizeof(identity.job));
		identity.job_declared = before->job_declared;
		identity.job_explicit = before->job_explicit;
	}
	return identity;
}

static bool assigns(const char *assignment, const char *name)
{
	return name && !strncmp(assignment, name, strlen(name)) && assignment[strlen(name)] == '=';
}

bool identity__gives_rank(const char *assignment)
{
	for (size_t i = 0; i < ARRAY_SIZE(rank_rows); i++) {
		if (assigns(assignment, rank_rows[i].rank) ||
		    assigns(assignment, rank_rows[i].world_size) ||
		    assigns(assignment, rank_rows[i].node))
			return true;
	}
	return false;
}

bool identity__update_rank(struct identity *identity, struct string_block environment)
{
	struct identity updated = *identity;

	find_rank(&updated, environment);
	if (updated.rank == identity->rank && updated.rank_source == identity->rank_source)
		return false;
	*identity = updated;
	identity->inherited = false;
	return true;
}

bool identity__is_helper(const struct identity *identity)
{
	return identity->rank >= 0 && (identity->inherited || identity->wrapper);
}

struct identity identity__in_pod(const struct identity *identity, const struct pod *pod)
{
	/* Every container of the pod has this one, and in a JobSet it counts within one Job. */
	bool by_index =
		identity->rank >= 0 && !strcmp(identity->rank_source, "JOB_COMPLETION_INDEX");
	struct identity whole = *identity;

	if (pod->job && !identity->job_explicit)
		snprintf(whole.job, sizeof(whole.job), "%s", pod->job);
	if (pod->rank < 0 || identity->launcher)
		return whole;
	if (by_index) {
		whole.rank = pod->rank;
		whole.inherited |= pod->container && !pod->is_main;
	} else if (identity->rank < 0 && pod->is_main) {
		whole.rank = pod->rank;
		whole.world_size = pod->world_size;
		whole.inherited = identity->descended;
	}
	return whole;
}
