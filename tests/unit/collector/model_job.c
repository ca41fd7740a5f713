#include "tests/unit/collector/model_job.h"

#include <math.h>
#include <signal.h>

#include "common/macros.h"

#define LAYERS 40 /* in a phase */
#define TRANSFER_SHARE 0.04
#define LAUNCH_SHARE 0.15
#define LOADER_SHARE 0.005
#define PAUSE_S 45
#define FOREVER_S 1e9
#define RUNNING WIRE__KIND__KIND_SAMPLE
#define ASLEEP WIRE__KIND__KIND_BLOCKED

struct worker {
	double speed;   /* its GPU's or CPU's lasting difference from the others */
	double stretch; /* of its time on a CPU, by waiting for one */
	double host_s, device_s;
	double garbage_s;
	Wire__Kind resting_kind; /* what it does once the job has stopped */
	enum scene resting_scene;
	double ended_s;
};

struct model_job {
	struct model model;
	struct model_agents *agents;
	struct dice dice;
	struct worker *workers;
	double *ready_s; /* by group */
	double now_s, began_s, drift;
	bool stopped;
};

static void draw_shape(struct model *model, struct dice *dice)
{
	static const int sizes[] = { 2, 4, 8, 8, 16, 16, 32, 64 };
	struct model_fleet *fleet = &model->fleet;

	fleet->ranks = sizes[dice__below(dice, ARRAY_SIZE(sizes))];
	if (model->plant == PLANT_HEAVY_STAGE || model->plant == PLANT_NODE_DEATH ||
	    model->plant == PLANT_SILENT_AGENT)
		fleet->ranks = MAX(fleet->ranks, 16);
	fleet->ranks_per_node = fleet->ranks > 8 ? 8 : dice__chance(dice, 0.5) ? 2 : fleet->ranks;
	model->tensor = model->stages = 1;
	if (fleet->ranks >= 8 && dice__chance(dice, 0.6))
		model->tensor = dice__chance(dice, 0.5) ? 2 : 4;
	if (fleet->ranks >= 16 && (model->plant == PLANT_HEAVY_STAGE || dice__chance(dice, 0.3)))
		model->stages = fleet->ranks >= 32 && dice__chance(dice, 0.5) ? 4 : 2;
}

struct model model__draw(enum plant plant, uint64_t seed)
{
	struct dice dice = { seed * PLANT_COUNT + plant };
	struct model model = { .plant = plant, .seed = dice.state, .fleet.hz = 19 };
	struct model_fleet *fleet = &model.fleet;

	draw_shape(&model, &dice);
	fleet->gpu = dice__chance(&dice, 0.7) || plant == PLANT_SLOW_GPU ||
		     plant == PLANT_HIDDEN_LOGGING;
	fleet->device_times = dice__chance(&dice, plant == PLANT_SLOW_GPU ? 0.6 : 0.3);
	/* An uneven load on the GPUs shows in nothing but their kernels. */
	fleet->device_times |= plant == PLANT_HEAVY_STAGE;
	fleet->nvml = dice__chance(&dice, 0.85) || plant == PLANT_SLOW_GPU ||
		      plant == PLANT_HIDDEN_LOGGING;
	fleet->traced_s = dice__between(&dice, 0.05, 0.4);
	fleet->loss = plant == PLANT_LOST_MESSAGES ? 0.25 : 0;
	model.step_s = exp(dice__between(&dice, log(0.15), log(3)));
	model.noise = dice__between(&dice, 0.01, 0.05);
	model.host_share = dice__between(&dice, 0.04, 0.15);
	model.sleeps_in_sync = dice__chance(&dice, 0.2);
	model.variant = dice__below(&dice, 60);
	model.culprit = plant > PLANT_NOTHING ? 0 : dice__below(&dice, fleet->ranks);
	model.onset_s = plant == PLANT_START_UP ? 0 : dice__between(&dice, 70, 90);
	model.slowdown = dice__chance(&dice, 0.5) ? dice__between(&dice, 0.1, 0.15)
						  : dice__between(&dice, 0.15, 1);
	model.slowdown = dice__chance(&dice, 0.2) ? 0.1 : model.slowdown;
	/* Less than this is not called starvation. */
	model.slowdown += plant == PLANT_ALL_STARVED ? 0.05 : 0;
	return model;
}

struct model_job *model_job__new(const struct model *model)
{
	struct model_job *job = calloc(1, sizeof(*job));

	if (!job)
		abort();
	*job = (struct model_job){ .model = *model,
				   .dice = { model->seed ^ 0x5eed },
				   .began_s = NAN };
	job->agents = model_agents__new(&model->fleet, model->seed);
	job->workers = calloc((size_t)model->fleet.ranks, sizeof(*job->workers));
	job->ready_s = calloc((size_t)model->fleet.ranks, sizeof(*job->ready_s));
	if (!job->workers || !job->ready_s)
		abort();
	for (int rank = 0; rank < model->fleet.ranks; rank++) {
		job->workers[rank].speed = dice__between(&job->dice, 0.985, 1.015);
		job->workers[rank].ended_s = FOREVER_S;
		model_agents__clock(job->agents, rank, 1700 / job->workers[rank].speed, false);
	}
	return job;
}

void model_job__free(struct model_job *job)
{
	model_agents__free(job->agents);
	free(job->workers);
	free(job->ready_s);
	free(job);
}

double model_job__began_s(const struct model_job *job)
{
	return job->began_s;
}

static int stage_of(const struct model *model, int rank)
{
	return rank / (model->fleet.ranks / model->stages);
}

static struct model_call call_of(const struct model *model, int rank, enum lane lane)
{
	if (lane == LANE_TENSOR)
		return (struct model_call){ lane, rank / model->tensor, model->tensor,
					    "AllGather" };
	if (lane == LANE_PIPELINE)
		return (struct model_call){ lane, rank % (model->fleet.ranks / model->stages),
					    model->stages, "Send" };
	return (struct model_call){ lane,
				    stage_of(model, rank) * model->tensor + rank % model->tensor,
				    model->fleet.ranks / model->stages / model->tensor,
				    "AllReduce" };
}

static void call(struct model_job *job, int rank, enum lane lane)
{
	struct model_call made = call_of(&job->model, rank, lane);

	if (made.size > 1)
		model_agents__call(job->agents, rank, made, job->workers[rank].host_s);
}

static bool has(const struct model_job *job, enum plant plant)
{
	return job->model.plant == plant && !isnan(job->began_s);
}

static bool suffers(const struct model_job *job, int rank, enum plant plant)
{
	return has(job, plant) && rank == job->model.culprit;
}

static void pass(struct model_job *job, int rank, Wire__Kind kind, enum scene scene, double seconds)
{
	double *host_s = &job->workers[rank].host_s;

	model_agents__host(job->agents, rank, kind, scene, *host_s, *host_s + fmax(seconds, 0));
	*host_s += fmax(seconds, 0);
}

static void compute(struct model_job *job, int rank, enum scene scene, double seconds)
{
	pass(job, rank, RUNNING, scene, seconds);
	pass(job, rank, WIRE__KIND__KIND_RUNNABLE, scene,
	     seconds * (job->workers[rank].stretch - 1));
}

static void compute_layers(struct model_job *job, int rank, enum scene first, double seconds)
{
	for (int layer = 0; layer < 8; layer++)
		compute(job, rank, first + layer, seconds / 8);
}

static void wait_until(struct model_job *job, int rank, double until_s)
{
	const struct worker *worker = &job->workers[rank];
	double seconds = fmax(until_s - worker->host_s, 0);

	if (!job->model.fleet.gpu)
		pass(job, rank, ASLEEP, SCENE_GLOO_WAIT, seconds);
	else if (job->model.sleeps_in_sync)
		pass(job, rank, ASLEEP, SCENE_DEVICE_WAIT, seconds);
	else
		compute(job, rank, SCENE_DEVICE_WAIT, seconds / worker->stretch);
}

static double delay_s(struct model_job *job)
{
	return job->model.slowdown * job->model.step_s * dice__between(&job->dice, 0.8, 1.2);
}

static void collect_garbage(struct model_job *job, int rank)
{
	struct worker *worker = &job->workers[rank];

	worker->garbage_s +=
		suffers(job, rank, PLANT_GC) ? delay_s(job) : 0.003 * job->model.step_s;
	if (dice__chance(&job->dice, job->model.step_s / 2)) {
		compute(job, rank, SCENE_GC, worker->garbage_s);
		worker->garbage_s = 0;
	}
}

static void prepare(struct model_job *job, int rank)
{
	const struct model *model = &job->model;
	double loader_s = -LOADER_SHARE * model->step_s * log(dice__between(&job->dice, 1e-9, 1));
	bool crowded = suffers(job, rank, PLANT_CONTENTION) || suffers(job, rank, PLANT_THROTTLING);
	double exposed = model->fleet.gpu ? model->host_share : 1 - 2 * TRANSFER_SHARE;

	job->workers[rank].host_s = job->now_s;
	job->workers[rank].stretch =
		1 + dice__between(&job->dice, 0, 0.02) + (crowded ? model->slowdown / exposed : 0);
	if (suffers(job, rank, PLANT_THROTTLING))
		model_agents__throttle(job->agents, rank, 0.8);
	if (suffers(job, rank, PLANT_SLOW_LOADER) || has(job, PLANT_ALL_STARVED))
		loader_s += delay_s(job);
	pass(job, rank, ASLEEP, SCENE_LOADER, loader_s);
	compute(job, rank, SCENE_PREPARE,
		model->host_share * model->step_s *
			(1 + 2 * model->noise * dice__normal(&job->dice)));
	if (suffers(job, rank, PLANT_SLOW_FUNCTION))
		pass(job, rank, model->variant % 3 ? RUNNING : ASLEEP,
		     model->variant % 3 ? SCENE_SLOW_FUNCTION : SCENE_SLOW_SLEEP, delay_s(job));
	/* Rank 0 always has a little more to do. */
	if (!rank)
		compute(job, rank, SCENE_LOGGING, 0.015 * model->step_s);
	collect_garbage(job, rank);
	job->workers[rank].device_s = job->workers[rank].host_s;
}

static void work(struct model_job *job, int rank)
{
	const struct model *model = &job->model;
	struct worker *worker = &job->workers[rank];
	double share = 1 - model->host_share - 2 * TRANSFER_SHARE,
	       more = 1 + model->slowdown / share;
	double seconds = model->step_s * share / 2 * worker->speed * (1 + job->drift) *
			 (1 + model->noise * dice__normal(&job->dice));
	bool heavy = has(job, PLANT_HEAVY_STAGE) && stage_of(model, rank) == model->stages - 1;
	int layers = heavy ? (int)ceil(LAYERS * more) : LAYERS;

	if (!model->fleet.gpu) {
		compute_layers(job, rank, SCENE_LAYER, seconds);
		compute(job, rank, SCENE_LOSS, heavy ? seconds * (more - 1) : 0);
		worker->device_s = worker->host_s;
		return;
	}
	if (suffers(job, rank, PLANT_SLOW_GPU)) {
		seconds *= more;
		model_agents__clock(job->agents, rank,
				    1700 / worker->speed / (model->fleet.device_times ? 1 : more),
				    !model->fleet.device_times && model->variant % 2);
	}
	seconds = seconds * layers / LAYERS;
	compute_layers(job, rank, SCENE_LAYER, 0.4 * LAUNCH_SHARE * model->step_s);
	compute(job, rank, SCENE_LAUNCH, 0.1 * LAUNCH_SHARE * model->step_s);
	model_agents__device(job->agents, rank, layers, worker->device_s,
			     worker->device_s + seconds);
	worker->device_s = fmax(worker->device_s + seconds, worker->host_s);
}

/* A pipeline's stages feed each other, so its step ends everywhere at once. */
static int group_of(const struct model *model, int rank, enum lane lane)
{
	return lane == LANE_DATA && model->stages > 1 ? 0 : call_of(model, rank, lane).communicator;
}

static double run_phase(struct model_job *job, enum lane lane)
{
	const struct model *model = &job->model;
	double transfer_s = TRANSFER_SHARE * model->step_s, end_s = 0;

	if (has(job, PLANT_SLOW_NETWORK) && lane == LANE_DATA)
		transfer_s += 1.1 * delay_s(job);
	for (int rank = 0; rank < model->fleet.ranks; rank++)
		job->ready_s[rank] = 0;
	for (int rank = 0; rank < model->fleet.ranks; rank++) {
		double *ready_s = &job->ready_s[group_of(model, rank, lane)];

		work(job, rank);
		call(job, rank, lane);
		*ready_s = fmax(*ready_s, job->workers[rank].device_s);
	}
	for (int rank = 0; rank < model->fleet.ranks; rank++) {
		double done_s = job->ready_s[group_of(model, rank, lane)] + transfer_s;

		if (model->fleet.gpu)
			model_agents__transfer(job->agents, rank, lane, job->workers[rank].device_s,
					       done_s);
		else
			wait_until(job, rank, done_s);
		job->workers[rank].device_s = done_s;
		end_s = fmax(end_s, done_s);
	}
	return end_s;
}

static void run_step(struct model_job *job, double began_s)
{
	const struct model *model = &job->model;
	double end_s;

	job->drift += (0.02 * dice__normal(&job->dice) - job->drift) * fmin(model->step_s / 20, 1);
	for (int rank = 0; rank < model->fleet.ranks; rank++) {
		prepare(job, rank);
		call(job, rank, LANE_PIPELINE);
	}
	run_phase(job, LANE_TENSOR);
	end_s = run_phase(job, LANE_DATA);
	for (int rank = 0; rank < model->fleet.ranks; rank++) {
		if (suffers(job, rank, PLANT_HIDDEN_LOGGING))
			compute(job, rank, SCENE_LOGGING, 0.3 * model->step_s);
		wait_until(job, rank, end_s);
		model_agents__step(job->agents, rank, began_s, end_s);
	}
	job->now_s = end_s;
}

/* Rank 0 does something alone while the others wait at a barrier. */
static void pause_for_rank_0(struct model_job *job, double seconds)
{
	const struct model *model = &job->model;

	for (int rank = 0; rank < model->fleet.ranks; rank++) {
		job->workers[rank].host_s = job->now_s;
		job->workers[rank].stretch = 1;
		if (!rank && has(job, PLANT_EVALUATION))
			for (int second = 0; second < 40; second++)
				compute_layers(job, rank, SCENE_EVALUATE, seconds / 40);
		else if (!rank)
			pass(job, rank, model->variant % 2 ? RUNNING : ASLEEP,
			     has(job, PLANT_CHECKPOINT) ? SCENE_CHECKPOINT : SCENE_DOWNLOAD,
			     seconds);
		call(job, rank, LANE_DATA);
		if (rank)
			pass(job, rank, model->fleet.gpu ? RUNNING : ASLEEP,
			     model->fleet.gpu ? SCENE_DEVICE_WAIT : SCENE_GLOO_BARRIER, seconds);
	}
	job->now_s += seconds;
}

static void start_up(struct model_job *job)
{
	for (int rank = 0; rank < job->model.fleet.ranks; rank++) {
		pass(job, rank, RUNNING, SCENE_IMPORT, dice__between(&job->dice, 3, 20));
		pass(job, rank, ASLEEP, SCENE_RENDEZVOUS, 20 - job->workers[rank].host_s);
	}
	job->now_s = 20;
	pause_for_rank_0(job, dice__between(&job->dice, 5, 35));
}

static void end(struct model_job *job, int rank, Wire__Life life, uint32_t code, double after_s)
{
	job->workers[rank].ended_s = job->now_s + after_s;
	model_agents__exit(job->agents, rank, life, code, job->now_s + after_s);
}

/* The others go as far as they can: a blocked host enters only the first call that cannot end. */
static void block_behind_culprit(struct model_job *job, int rank)
{
	const struct model *model = &job->model;
	bool is_mate = model->tensor > 1 && rank / model->tensor == model->culprit / model->tensor;

	call(job, rank, LANE_TENSOR);
	if (!is_mate || (model->fleet.gpu && model->variant % 2))
		call(job, rank, LANE_DATA);
}

static void stop_culprit(struct model_job *job, int rank)
{
	const struct model *model = &job->model;
	struct model_call other = call_of(model, rank, LANE_DATA);

	if (has(job, PLANT_RANK_MISSING)) {
		job->workers[rank].resting_kind = model->variant % 3 ? ASLEEP : RUNNING;
		job->workers[rank].resting_scene =
			model->variant % 3 == 1 ? SCENE_LOADER : SCENE_DEADLOCK;
	} else if (has(job, PLANT_OTHER_COLLECTIVE) && model->tensor > 2 &&
		   model->variant % 3 == 0) {
		call(job, rank, LANE_DATA);
	} else if (has(job, PLANT_OTHER_COLLECTIVE)) {
		other = model->tensor > 2 ? call_of(model, rank, LANE_TENSOR) : other;
		if (other.lane == LANE_DATA)
			call(job, rank, LANE_TENSOR);
		other.operation = "Broadcast";
		model_agents__call(job->agents, rank, other, job->now_s);
	} else if (has(job, PLANT_DEATH)) {
		static const uint32_t codes[] = { SIGKILL, SIGSEGV, 1, 0 };

		end(job, rank,
		    model->variant % 4 < 2 ? WIRE__LIFE__LIFE_KILLED : WIRE__LIFE__LIFE_EXITED,
		    codes[model->variant % 4], 0.7);
	} else {
		block_behind_culprit(job, rank);
	}
}

static void stop_other(struct model_job *job, int rank)
{
	const struct model *model = &job->model;

	if (has(job, PLANT_OTHER_COLLECTIVE) && model->tensor == 2) {
		call(job, rank, LANE_TENSOR);
		call(job, rank, LANE_DATA);
		return;
	}
	block_behind_culprit(job, rank);
	/* Gloo's ranks notice at once, and may even end first. NCCL's wait for their launcher. */
	if (has(job, PLANT_DEATH) && !model->fleet.gpu)
		end(job, rank, WIRE__LIFE__LIFE_EXITED, 1,
		    dice__between(&job->dice, model->variant % 4 == 2 ? 0.5 : 1.3, 3));
	else if (has(job, PLANT_DEATH) && model->variant % 3 && model->variant % 4 != 3)
		end(job, rank, WIRE__LIFE__LIFE_KILLED, SIGTERM, dice__between(&job->dice, 1.3, 6));
}

static void stop(struct model_job *job, bool normally)
{
	const struct model *model = &job->model;

	job->stopped = true;
	for (int rank = 0; rank < model->fleet.ranks; rank++) {
		struct worker *worker = &job->workers[rank];

		worker->host_s = job->now_s;
		worker->resting_kind =
			model->fleet.gpu && !model->sleeps_in_sync ? RUNNING : ASLEEP;
		worker->resting_scene = model->fleet.gpu ? SCENE_DEVICE_WAIT : SCENE_GLOO_WAIT;
		if (normally) {
			worker->resting_scene = SCENE_CHECKPOINT;
			end(job, rank, WIRE__LIFE__LIFE_EXITED, 0,
			    !rank && has(job, PLANT_END) ? 30 : dice__between(&job->dice, 0, 2));
		} else if (has(job, PLANT_CANCEL)) {
			end(job, rank, WIRE__LIFE__LIFE_KILLED,
			    model->variant % 3 == 0 || rank == 1 ? SIGKILL : SIGTERM,
			    model->variant % 3 && rank == 1 ? 30
							    : dice__between(&job->dice, 0, 0.2));
		} else if (rank == model->culprit) {
			stop_culprit(job, rank);
		} else {
			stop_other(job, rank);
		}
	}
}

static void begin(struct model_job *job)
{
	const struct model *model = &job->model;
	int node = model->culprit / model->fleet.ranks_per_node;
	double began_s = job->began_s = job->now_s;

	switch (model->plant) {
	case PLANT_NODE_DEATH:
		model_agents__silence(job->agents, node, job->now_s, FOREVER_S);
		/* fall through */
	case PLANT_RANK_MISSING:
	case PLANT_OTHER_COLLECTIVE:
	case PLANT_DEATH:
	case PLANT_ALL_INSIDE:
	case PLANT_CANCEL:
	case PLANT_END:
		stop(job, model->plant == PLANT_END);
		break;
	case PLANT_START_UP:
		start_up(job);
		break;
	case PLANT_CHECKPOINT:
	case PLANT_EVALUATION:
		pause_for_rank_0(job, dice__between(&job->dice, 2, PAUSE_S));
		run_step(job, began_s);
		break;
	case PLANT_SILENT_AGENT:
		model_agents__silence(job->agents, node, job->now_s,
				      model->variant % 2 ? FOREVER_S : job->now_s + PAUSE_S);
		break;
	default:
		break;
	}
}

static void rest(struct model_job *job, double until_s)
{
	for (int rank = 0; rank < job->model.fleet.ranks; rank++) {
		const struct worker *worker = &job->workers[rank];

		pass(job, rank, worker->resting_kind, worker->resting_scene,
		     fmin(until_s, worker->ended_s) - worker->host_s);
	}
}

void model_job__run(struct model_job *job, struct store *store, double until_s)
{
	while (!job->stopped && job->now_s < until_s) {
		if (isnan(job->began_s) && job->now_s >= job->model.onset_s)
			begin(job);
		else if (job->model.end_s > 0 && job->now_s >= job->model.end_s)
			stop(job, true);
		else
			run_step(job, job->now_s);
	}
	if (job->stopped)
		rest(job, until_s);
	model_agents__deliver(job->agents, store, until_s);
}
