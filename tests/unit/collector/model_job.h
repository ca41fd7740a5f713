/*
 * model_job.h - a training job whose ranks really wait for each other, step by step, with one thing
 * planted in it. Each step has two phases. The first ends in a collective of the rank's tensor
 * group, and the second in one of its data group, so a late rank delays most others only through
 * victims.
 */
#ifndef LOCKSTEP_TESTS_MODEL_JOB_H
#define LOCKSTEP_TESTS_MODEL_JOB_H

#include "tests/unit/collector/model_agent.h"

enum plant {
	/* Faults with a culprit. */
	PLANT_SLOW_GPU,
	PLANT_SLOW_FUNCTION,
	PLANT_GC,
	PLANT_SLOW_LOADER,
	PLANT_CONTENTION,
	PLANT_THROTTLING,
	PLANT_RANK_MISSING,
	PLANT_OTHER_COLLECTIVE,
	PLANT_DEATH,
	PLANT_NODE_DEATH,
	/* Faults with none. */
	PLANT_ALL_INSIDE,
	PLANT_SLOW_NETWORK,
	PLANT_HEAVY_STAGE,
	PLANT_ALL_STARVED,
	/* No faults. */
	PLANT_NOTHING,
	PLANT_START_UP,
	PLANT_CHECKPOINT,
	PLANT_EVALUATION,
	PLANT_END,
	PLANT_CANCEL,
	PLANT_SILENT_AGENT,
	PLANT_LOST_MESSAGES,
	PLANT_HIDDEN_LOGGING,
	PLANT_COUNT,
};

struct model {
	struct model_fleet fleet;
	uint64_t seed;
	int tensor, stages; /* the size of a tensor group, and the depth of the pipeline */
	double step_s;      /* roughly */
	double noise;       /* the deviation of a rank's work from step to step */
	double host_share;  /* of a step, that the host needs before its GPU can begin */
	bool sleeps_in_sync;

	enum plant plant;
	int variant; /* any number; it picks among the forms that the plant has */
	int culprit;
	double onset_s;
	double slowdown; /* of a step, as a share of it */
	double end_s;    /* all ranks exit then, unless it is 0 */
};

/* A job of some size and kind that suits the plant. Half of the slowdowns are 10 to 15%. */
struct model model__draw(enum plant plant, uint64_t seed);

struct model_job;

struct model_job *model_job__new(const struct model *model);
void model_job__free(struct model_job *job);
/* Runs it up to then, and stores the messages that have arrived. */
void model_job__run(struct model_job *job, struct store *store, double until_s);
/* When the plant took effect: the start of the first step from the onset on. */
double model_job__began_s(const struct model_job *job);

#endif
