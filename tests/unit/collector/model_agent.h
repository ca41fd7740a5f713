/*
 * model_agent.h - does to a modelled job what agents do to a real one: samples its CPU time, times
 * its waits, traces its GPU in short windows, and delivers the messages late or not at all.
 * Times are seconds from the start of the run. Aborts when memory runs out.
 */
#ifndef LOCKSTEP_TESTS_MODEL_AGENT_H
#define LOCKSTEP_TESTS_MODEL_AGENT_H

#include "tests/unit/collector/batches.h"

#define MODEL_WINDOW_S 10.0
#define MODEL_CALLS 8

/* The same seed gives the same numbers everywhere. */
struct dice {
	uint64_t state;
};

double dice__between(struct dice *dice, double low, double high);
double dice__normal(struct dice *dice);
int dice__below(struct dice *dice, int limit);
bool dice__chance(struct dice *dice, double probability);

enum scene {
	SCENE_PREPARE,
	SCENE_LOADER,
	SCENE_LAYER, /* the first of eight */
	SCENE_LAST_LAYER = SCENE_LAYER + 7,
	SCENE_LAUNCH,
	SCENE_SLOW_FUNCTION,
	SCENE_SLOW_SLEEP,
	SCENE_LOGGING,
	SCENE_LOSS,
	SCENE_GC,
	SCENE_GLOO_WAIT,
	SCENE_GLOO_BARRIER,
	SCENE_DEVICE_WAIT,
	SCENE_IMPORT,
	SCENE_RENDEZVOUS,
	SCENE_DOWNLOAD,
	SCENE_CHECKPOINT,
	SCENE_EVALUATE, /* the first of eight */
	SCENE_LAST_EVALUATE = SCENE_EVALUATE + 7,
	SCENE_DEADLOCK,
	SCENE_COUNT,
};

enum lane {
	LANE_TENSOR,
	LANE_DATA,
	LANE_PIPELINE,
	LANE_COUNT
};

struct model_fleet {
	const char *job;
	int ranks, ranks_per_node;
	double hz;
	bool gpu, device_times, nvml;
	bool no_offcpu, no_steps;
	double traced_s; /* of every two seconds */
	double loss;     /* the chance that a message never arrives */
};

struct model_call {
	enum lane lane;
	int communicator, size;
	const char *operation;
};

struct model_agents;

struct model_agents *model_agents__new(const struct model_fleet *fleet, uint64_t seed);
void model_agents__free(struct model_agents *agents);

/* What a rank does. Nothing may lie more than a minute after the last delivery. */
void model_agents__host(struct model_agents *agents, int rank, Wire__Kind kind, enum scene scene,
			double from_s, double to_s);
/* Its GPU runs some layers, each of the same few kernels; or NCCL's kernel for its latest call. */
void model_agents__device(struct model_agents *agents, int rank, int layers, double from_s,
			  double to_s);
void model_agents__transfer(struct model_agents *agents, int rank, enum lane lane, double from_s,
			    double to_s);
void model_agents__clock(struct model_agents *agents, int rank, double mhz, bool too_hot);
void model_agents__throttle(struct model_agents *agents, int rank, double share_of_periods);
void model_agents__call(struct model_agents *agents, int rank, struct model_call call, double at_s);
void model_agents__step(struct model_agents *agents, int rank, double from_s, double to_s);
void model_agents__exit(struct model_agents *agents, int rank, Wire__Life life, uint32_t code,
			double at_s);
/* The node's windows that end in this time are never sent. */
void model_agents__silence(struct model_agents *agents, int node, double from_s, double to_s);

/* Stores the messages that have arrived by now. All ranks' doings up to now must be known. */
void model_agents__deliver(struct model_agents *agents, struct store *store, double now_s);

uint64_t model__unix_ns(double seconds);

#endif
