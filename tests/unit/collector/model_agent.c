#include "tests/unit/collector/model_agent.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/collective.h"
#include "common/durations.h"
#include "common/macros.h"

#define RING 8
#define KERNELS 5 /* the last is NCCL's */
#define GPU_INTERVAL_S 2.0
#define MAX_DELAY_S 3.0
#define MAX_CLOCK_OFFSET_S 0.25
#define KINDS 3 /* samples, sleeps, and waits for a CPU */

/* Abridged from what agents send for PyTorch jobs. */
#define MAIN "_start;<module> (/job/train.py:201);train (/job/train.py:"
#define TORCH "/venv/lib/python3.11/site-packages/torch/"
#define FUTEX ";pthread_cond_wait;futex_wait_[k]"
#define MODULE ");Module._call_impl (" TORCH "nn/modules/module.py:1784);"

static const char *const scenes[SCENE_COUNT] = {
	[SCENE_PREPARE] = MAIN "101);prepare (/job/data.py:31)",
	[SCENE_LOADER] = MAIN "100);_BaseDataLoaderIter.__next__ (" TORCH
			      "utils/data/dataloader.py:734);Queue.get "
			      "(/usr/lib/python3.11/queue.py:180)" FUTEX,
	[SCENE_LAUNCH] = MAIN "110" MODULE "Block.forward (/job/model.py:52);unk_libcuda.so.1@0x10",
	[SCENE_SLOW_FUNCTION] = MAIN "101);prepare (/job/data.py:33);augment (/job/data.py:77);"
				     "augment.<locals>.<listcomp> (/job/data.py:77)",
	[SCENE_SLOW_SLEEP] = MAIN "101);prepare (/job/data.py:33);augment (/job/data.py:77);"
				  "Session.get (/venv/lib/python3.11/site-packages/requests/"
				  "sessions.py:602);recv;sk_wait_data_[k]",
	[SCENE_LOGGING] = MAIN "130);log_metrics (/job/train.py:61)",
	[SCENE_LOSS] = MAIN "115);compute_loss (/job/model.py:140)",
	[SCENE_GC] = MAIN "101);prepare (/job/data.py:32);[Python GC];gc_collect_main",
	[SCENE_GLOO_WAIT] = MAIN "120);Tensor.backward (" TORCH "_tensor.py:625);"
				 "c10d::Reducer::finalize_backward()" FUTEX,
	[SCENE_GLOO_BARRIER] = MAIN "150);barrier (" TORCH "distributed/distributed_c10d.py:4888);"
				    "c10d::Work::wait" FUTEX,
	[SCENE_DEVICE_WAIT] = MAIN "135);at::native::item;cudaStreamSynchronize;"
				   "unk_libcuda.so.1@0x20",
	[SCENE_IMPORT] = "_start;<module> (/job/train.py:3);_find_and_load "
			 "(<frozen importlib._bootstrap>:1176)",
	[SCENE_RENDEZVOUS] = "_start;<module> (/job/train.py:190);init_process_group (" TORCH
			     "distributed/distributed_c10d.py:1757);poll",
	[SCENE_DOWNLOAD] = "_start;<module> (/job/train.py:195);download (/job/data.py:12);recv",
	[SCENE_CHECKPOINT] = MAIN "149);save (" TORCH "serialization.py:967);write",
	[SCENE_DEADLOCK] = MAIN "102);wait_for_lock (/job/data.py:91)" FUTEX,
};

static const char *const kernel_names[KERNELS] = { "sm90_xmma_gemm", "flash_fwd_kernel",
						   "layer_norm_kernel", "elementwise_kernel",
						   "ncclDevKernel_AllReduce_Sum_f32_RING_LL" };
/* A layer's kernels and their shares of it. One name stands for several shapes. */
static const struct {
	int name;
	double share;
} layer[] = { { 2, 0.03 }, { 0, 0.17 }, { 1, 0.25 }, { 0, 0.06 },
	      { 3, 0.04 }, { 0, 0.23 }, { 0, 0.22 } };

struct sum {
	double count, seconds;
};

struct kept_call {
	struct model_call call;
	int64_t sequence;
	double at_s;
};

struct tally {
	struct sum host[KINDS][SCENE_COUNT], steps, kernels[KERNELS], transfers[LANE_COUNT];
	struct durations durations[KERNELS];
	double calls[LANE_COUNT], busy_s;
};

struct model_rank {
	struct tally tallies[RING];
	VECTOR(struct kept_call) calls[LANE_COUNT];
	double phase_s, mhz, throttled, ended_s;
	bool too_hot;
	Wire__Life life;
	uint32_t code;
};

struct model_node {
	double offset_s, due_s, silent_from_s, silent_to_s;
	int window;
};

struct model_agents {
	struct model_fleet fleet;
	struct dice dice;
	uint64_t seed;
	struct model_rank *ranks;
	struct model_node *nodes;
	int node_count;
};

double dice__between(struct dice *dice, double low, double high)
{
	uint64_t bits = dice->state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return low + (high - low) * (double)((bits ^ bits >> 31) >> 11) / 0x1p53;
}

double dice__normal(struct dice *dice)
{
	double radius = sqrt(-2 * log(1 - dice__between(dice, 0, 1)));

	return radius * cos(dice__between(dice, 0, 2 * M_PI));
}

int dice__below(struct dice *dice, int limit)
{
	return (int)dice__between(dice, 0, limit);
}

bool dice__chance(struct dice *dice, double probability)
{
	return dice__between(dice, 0, 1) < probability;
}

uint64_t model__unix_ns(double seconds)
{
	return BATCH_START_NS + (uint64_t)llround(seconds * 1e9);
}

static void *allocate(size_t count, size_t bytes)
{
	void *block = calloc(count, bytes);

	if (!block)
		abort();
	return block;
}

static void schedule(struct model_agents *agents, struct model_node *node)
{
	node->due_s = (node->window + 1) * MODEL_WINDOW_S - node->offset_s +
		      dice__between(&agents->dice, 0.1, MAX_DELAY_S);
}

struct model_agents *model_agents__new(const struct model_fleet *fleet, uint64_t seed)
{
	struct model_agents *agents = allocate(1, sizeof(*agents));

	*agents = (struct model_agents){ .fleet = *fleet, .dice = { ~seed }, .seed = seed };
	agents->node_count = (fleet->ranks + fleet->ranks_per_node - 1) / fleet->ranks_per_node;
	agents->ranks = allocate((size_t)fleet->ranks, sizeof(*agents->ranks));
	agents->nodes = allocate((size_t)agents->node_count, sizeof(*agents->nodes));
	for (int rank = 0; rank < fleet->ranks; rank++)
		agents->ranks[rank].phase_s = dice__between(&agents->dice, 0, 1);
	for (int node = 0; node < agents->node_count; node++) {
		agents->nodes[node].offset_s =
			dice__between(&agents->dice, 0, 2 * MAX_CLOCK_OFFSET_S);
		schedule(agents, &agents->nodes[node]);
	}
	return agents;
}

static void clear_tally(struct tally *tally)
{
	for (int kernel = 0; kernel < KERNELS; kernel++)
		vector__free(&tally->durations[kernel]);
	memset(tally, 0, sizeof(*tally));
}

void model_agents__free(struct model_agents *agents)
{
	for (int rank = 0; rank < agents->fleet.ranks; rank++) {
		for (int at = 0; at < RING; at++)
			clear_tally(&agents->ranks[rank].tallies[at]);
		for (int lane = 0; lane < LANE_COUNT; lane++)
			vector__free(&agents->ranks[rank].calls[lane]);
	}
	free(agents->ranks);
	free(agents->nodes);
	free(agents);
}

/* By the clock of the rank's node. */
static double local_s(const struct model_agents *agents, int rank, double true_s)
{
	return true_s + agents->nodes[rank / agents->fleet.ranks_per_node].offset_s;
}

static struct tally *tally_at(struct model_agents *agents, int rank, double at_s)
{
	return &agents->ranks[rank].tallies[(int)(at_s / MODEL_WINDOW_S) % RING];
}

static double window_end_s(double at_s)
{
	return (floor(at_s / MODEL_WINDOW_S) + 1) * MODEL_WINDOW_S;
}

void model_agents__host(struct model_agents *agents, int rank, Wire__Kind kind, enum scene scene,
			double from_s, double to_s)
{
	double hz = agents->fleet.hz, phase_s = agents->ranks[rank].phase_s;
	double at_s = local_s(agents, rank, from_s), last_s = local_s(agents, rank, to_s);

	if (kind != WIRE__KIND__KIND_SAMPLE && agents->fleet.no_offcpu)
		return;
	while (at_s < last_s) {
		struct sum *sum = &tally_at(agents, rank, at_s)->host[kind][scene];
		double end_s = fmin(last_s, window_end_s(at_s));
		double ticks = floor((end_s + phase_s) * hz) - floor((at_s + phase_s) * hz);

		sum->count += kind == WIRE__KIND__KIND_SAMPLE ? ticks : 1;
		sum->seconds += kind == WIRE__KIND__KIND_SAMPLE ? ticks / hz : end_s - at_s;
		at_s = end_s;
	}
}

/* When the GPU window of the interval that holds this time opens. */
static double opening_s(const struct model_agents *agents, double at_s)
{
	double interval = floor(at_s / GPU_INTERVAL_S);
	struct dice dice = { agents->seed + (uint64_t)interval * 7919 };

	return interval * GPU_INTERVAL_S +
	       dice__between(&dice, 0, GPU_INTERVAL_S - agents->fleet.traced_s);
}

static bool is_traced(const struct model_agents *agents, double from_s, double to_s)
{
	for (int next = 0; next <= (int)((to_s - from_s) / GPU_INTERVAL_S) + 1; next++) {
		double opens_s = opening_s(agents, from_s + next * GPU_INTERVAL_S);

		if (opens_s <= to_s && from_s < opens_s + agents->fleet.traced_s)
			return true;
	}
	return false;
}

static void add_kernel(struct model_agents *agents, struct tally *tally, int name, double seconds)
{
	tally->kernels[name].count++;
	if (!agents->fleet.device_times)
		return;
	seconds *= dice__between(&agents->dice, 0.95, 1.05);
	tally->kernels[name].seconds += seconds;
	if (durations__add(&tally->durations[name], durations__bucket((uint64_t)(seconds * 1e9)),
			   1))
		abort();
}

static void keep_busy(struct model_agents *agents, int rank, double at_s, double last_s)
{
	while (at_s < last_s) {
		double end_s = fmin(last_s, window_end_s(at_s));

		tally_at(agents, rank, at_s)->busy_s += end_s - at_s;
		at_s = end_s;
	}
}

void model_agents__device(struct model_agents *agents, int rank, int layers, double from_s,
			  double to_s)
{
	double start_s = local_s(agents, rank, from_s), layer_s = (to_s - from_s) / layers;

	keep_busy(agents, rank, start_s, local_s(agents, rank, to_s));
	if (!is_traced(agents, start_s, local_s(agents, rank, to_s)))
		return;
	for (int index = 0; index < layers; index++) {
		double at_s = start_s + index * layer_s;

		if (!is_traced(agents, at_s, at_s + layer_s))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(layer); i++) {
			if (is_traced(agents, at_s, at_s))
				add_kernel(agents, tally_at(agents, rank, at_s), layer[i].name,
					   layer[i].share * layer_s);
			at_s += layer[i].share * layer_s;
		}
	}
}

void model_agents__transfer(struct model_agents *agents, int rank, enum lane lane, double from_s,
			    double to_s)
{
	const struct model_rank *own = &agents->ranks[rank];
	double called_s;
	struct tally *tally;

	keep_busy(agents, rank, local_s(agents, rank, from_s), local_s(agents, rank, to_s));
	if (!own->calls[lane].count)
		return;
	called_s = own->calls[lane].items[own->calls[lane].count - 1].at_s;
	if (!is_traced(agents, called_s, called_s))
		return;
	tally = tally_at(agents, rank, called_s);
	add_kernel(agents, tally, KERNELS - 1, to_s - from_s);
	tally->transfers[lane].count++;
	tally->transfers[lane].seconds += to_s - from_s;
}

void model_agents__clock(struct model_agents *agents, int rank, double mhz, bool too_hot)
{
	agents->ranks[rank].mhz = mhz;
	agents->ranks[rank].too_hot = too_hot;
}

void model_agents__throttle(struct model_agents *agents, int rank, double share_of_periods)
{
	agents->ranks[rank].throttled = share_of_periods;
}

void model_agents__call(struct model_agents *agents, int rank, struct model_call call, double at_s)
{
	struct model_rank *own = &agents->ranks[rank];
	struct kept_call kept = { call, (int64_t)own->calls[call.lane].count,
				  local_s(agents, rank, at_s) };

	if (collective__is_pairwise(call.operation))
		kept.sequence = COLLECTIVE_NO_SEQUENCE;
	tally_at(agents, rank, kept.at_s)->calls[call.lane]++;
	if (vector__push(&own->calls[call.lane], kept))
		abort();
}

void model_agents__step(struct model_agents *agents, int rank, double from_s, double to_s)
{
	struct sum *steps = &tally_at(agents, rank, local_s(agents, rank, to_s))->steps;

	steps->count++;
	steps->seconds += to_s - from_s;
}

void model_agents__exit(struct model_agents *agents, int rank, Wire__Life life, uint32_t code,
			double at_s)
{
	agents->ranks[rank].life = life;
	agents->ranks[rank].code = code;
	agents->ranks[rank].ended_s = local_s(agents, rank, at_s);
}

void model_agents__silence(struct model_agents *agents, int node, double from_s, double to_s)
{
	agents->nodes[node].silent_from_s = from_s;
	agents->nodes[node].silent_to_s = to_s;
}

/* One message on its way to the store. */
struct letter {
	struct model_agents *agents;
	struct batch *batch;
	double start_s, end_s;
	uint32_t stacks[SCENE_COUNT];
	uint32_t thread;
};

static uint32_t stack_of(struct letter *letter, enum scene scene)
{
	char text[256];

	if (letter->stacks[scene])
		return letter->stacks[scene];
	snprintf(text, sizeof(text), MAIN "%s" MODULE "Layer%d.forward (/job/model.py:%d);sgemm",
		 scene < SCENE_EVALUATE ? "110" : "145);evaluate (/job/train.py:72", scene % 8,
		 300 + scene % 8 * 10);
	return letter->stacks[scene] = batch__stack(letter->batch, scenes[scene] ?: text);
}

static Wire__Total *add_total(struct letter *letter, Wire__Kind kind, const char *name,
			      struct sum sum, double scale)
{
	Wire__Total *total =
		batch__total(letter->batch, kind, letter->thread, "", (uint64_t)sum.count);

	total->name = batch__string(letter->batch, name);
	total->weight = sum.count * scale;
	total->seen_ns = (uint64_t)(sum.seconds * 1e9);
	total->duration_ns = sum.seconds * 1e9 * scale;
	return total;
}

static void add_histogram(struct letter *letter, const struct tally *tally, int kernel)
{
	Wire__Total *total = add_total(letter, WIRE__KIND__KIND_KERNEL_DURATIONS,
				       kernel_names[kernel], tally->kernels[kernel], 0);
	const struct durations *durations = &tally->durations[kernel];

	total->n_buckets = total->n_bucket_counts = durations->count;
	total->buckets = batch__allocate(letter->batch, durations->count * sizeof(uint32_t));
	total->bucket_counts = batch__allocate(letter->batch, durations->count * sizeof(uint64_t));
	for (size_t i = 0; i < durations->count; i++) {
		total->buckets[i] = durations->items[i].number;
		total->bucket_counts[i] = durations->items[i].count;
	}
}

static void add_gauge(struct letter *letter, const char *name, double mean)
{
	Wire__Total *total =
		add_total(letter, WIRE__KIND__KIND_GAUGE, name, (struct sum){ 10, 0 }, 1);

	total->range = batch__allocate(letter->batch, sizeof(*total->range));
	wire__range__init(total->range);
	total->range->sum = 10 * mean;
}

static void add_gpu(struct letter *letter, const struct model_rank *own, const struct tally *tally)
{
	const struct model_fleet *fleet = &letter->agents->fleet;
	double scale = GPU_INTERVAL_S / fleet->traced_s;
	struct dice *dice = &letter->agents->dice;

	add_total(letter, WIRE__KIND__KIND_GPU_WINDOW, "",
		  (struct sum){ MODEL_WINDOW_S / GPU_INTERVAL_S, MODEL_WINDOW_S / scale }, scale);
	for (int kernel = 0; kernel < KERNELS; kernel++) {
		if (tally->kernels[kernel].count <= 0)
			continue;
		add_total(letter, WIRE__KIND__KIND_LAUNCH, "cuLaunchKernel",
			  (struct sum){ tally->kernels[kernel].count, 0 }, scale)
			->stack = stack_of(letter, SCENE_LAUNCH);
		if (!fleet->device_times)
			continue;
		add_total(letter, WIRE__KIND__KIND_KERNEL, kernel_names[kernel],
			  tally->kernels[kernel], scale);
		add_histogram(letter, tally, kernel);
	}
	if (!fleet->nvml)
		return;
	add_gauge(letter, "utilization_percent",
		  fmin(100 * tally->busy_s / MODEL_WINDOW_S + 2 * dice__normal(dice), 100));
	add_gauge(letter, "sm_clock_mhz", own->mhz * (1 + 0.005 * dice__normal(dice)));
	add_gauge(letter, "throttled_thermal", own->too_hot);
}

static uint32_t detail_of(struct letter *letter, const struct model_call *call)
{
	struct collective_detail detail = { .rank = -1, .peer = -1, .size = (uint32_t)call->size };
	char text[COLLECTIVE_DETAIL_BYTES];

	snprintf(detail.backend, sizeof(detail.backend), "%s",
		 letter->agents->fleet.gpu ? "nccl" : "gloo");
	snprintf(detail.communicator, sizeof(detail.communicator), "%d-%d", call->lane,
		 call->communicator);
	collective_detail__write(&detail, text);
	return batch__string(letter->batch, text);
}

static void add_lane(struct letter *letter, const struct kept_call *calls, size_t count,
		     const struct tally *tally, Wire__Vitals *vitals)
{
	Wire__Progress *progress = batch__allocate(letter->batch, sizeof(*progress));
	const struct model_call *last;
	size_t sent;

	while (count && calls[count - 1].at_s >= letter->end_s)
		count--;
	if (!count)
		return;
	sent = calls[count - 1].at_s < letter->end_s - 1 ? MIN(count, MODEL_CALLS) : 1;
	wire__progress__init(progress);
	progress->detail = detail_of(letter, &calls[count - 1].call);
	progress->count = count;
	progress->finished_sequence = -1;
	progress->calls = batch__allocate(letter->batch, sent * sizeof(Wire__Call *));
	for (const struct kept_call *kept = calls + count - sent; kept < calls + count; kept++) {
		Wire__Call *call = batch__allocate(letter->batch, sizeof(*call));

		wire__call__init(call);
		call->operation = batch__string(letter->batch, kept->call.operation);
		call->sequence = kept->sequence;
		call->time_ns = model__unix_ns(kept->at_s);
		call->bytes = 1 << 20;
		progress->calls[progress->n_calls++] = call;
	}
	vitals->progress[vitals->n_progress++] = progress;
	last = &calls[count - 1].call;
	if (tally->calls[last->lane] > 0)
		add_total(letter, WIRE__KIND__KIND_COLLECTIVE, last->operation,
			  (struct sum){ tally->calls[last->lane], 0 }, 1)
			->detail = progress->detail;
	if (tally->transfers[last->lane].count > 0 && letter->agents->fleet.device_times)
		add_total(letter, WIRE__KIND__KIND_TRANSFER, last->operation,
			  tally->transfers[last->lane], 1)
			->detail = progress->detail;
}

static Wire__Vitals *vitals_of(struct letter *letter, const struct model_rank *own,
			       const struct tally *tally)
{
	Wire__Vitals *vitals = batch__allocate(letter->batch, sizeof(*vitals));

	wire__vitals__init(vitals);
	vitals->thread = letter->thread;
	if (own->life && own->ended_s < letter->end_s) {
		vitals->life = own->life;
		vitals->exit_code = own->code;
		vitals->ended_ns =
			own->life == WIRE__LIFE__LIFE_STOPPED ? 0 : model__unix_ns(own->ended_s);
	}
	vitals->progress = batch__allocate(letter->batch, LANE_COUNT * sizeof(Wire__Progress *));
	for (int lane = 0; lane < LANE_COUNT; lane++)
		add_lane(letter, own->calls[lane].items, own->calls[lane].count, tally, vitals);
	if (own->throttled > 0) {
		vitals->throttling = batch__allocate(letter->batch, sizeof(*vitals->throttling));
		wire__throttling__init(vitals->throttling);
		vitals->throttling->periods = 100;
		vitals->throttling->throttled_periods = (uint64_t)(100 * own->throttled);
	}
	return vitals;
}

static void add_rank(struct letter *letter, int rank, const struct tally *tally)
{
	const struct model_fleet *fleet = &letter->agents->fleet;
	const struct model_rank *own = &letter->agents->ranks[rank];
	Wire__Profile *profile = batch__wire(letter->batch)->profile;
	struct batch_thread thread = { .pid = 1000 + 10 * (uint32_t)rank,
				       .rank = rank,
				       .world_size = (uint32_t)fleet->ranks };

	/* Like Gloo's and CUDA's own threads, which sleep in places that look like waits. */
	thread.tid = thread.pid + 1;
	if (!fleet->no_offcpu) {
		letter->thread = batch__thread(letter->batch, thread);
		add_total(letter, WIRE__KIND__KIND_BLOCKED, "", (struct sum){ 5, MODEL_WINDOW_S },
			  1)
			->stack = stack_of(letter, SCENE_GLOO_WAIT);
	}
	thread.tid = thread.pid;
	letter->thread = batch__thread(letter->batch, thread);
	for (Wire__Kind kind = 0; kind < KINDS; kind++)
		for (enum scene scene = 0; scene < SCENE_COUNT; scene++)
			if (tally->host[kind][scene].count > 0)
				add_total(letter, kind, "", tally->host[kind][scene], 1)->stack =
					stack_of(letter, scene);
	if (tally->steps.count > 0 && !fleet->no_steps)
		add_total(letter, WIRE__KIND__KIND_STEP, "inferred", tally->steps, 1);
	if (fleet->gpu)
		add_gpu(letter, own, tally);
	profile->vitals[profile->n_vitals++] = vitals_of(letter, own, tally);
}

static void send_window(struct model_agents *agents, int index, struct store *store)
{
	const struct model_fleet *fleet = &agents->fleet;
	const struct model_node *node = &agents->nodes[index];
	struct letter letter = { .agents = agents,
				 .start_s = node->window * MODEL_WINDOW_S,
				 .end_s = (node->window + 1) * MODEL_WINDOW_S };
	int first = index * fleet->ranks_per_node;
	Wire__Profile *profile;
	char name[32];

	snprintf(name, sizeof(name), "node%d", index);
	letter.batch =
		batch__new((struct batch_header){ .node = name,
						  .job = fleet->job,
						  .agent_run = agents->seed + 1,
						  .sequence = (uint64_t)node->window + 1,
						  .start_ns = model__unix_ns(letter.start_s) });
	profile = batch__wire(letter.batch)->profile;
	profile->vitals = batch__allocate(letter.batch,
					  (size_t)fleet->ranks_per_node * sizeof(Wire__Vitals *));
	for (int rank = first; rank < MIN(first + fleet->ranks_per_node, fleet->ranks); rank++) {
		const struct model_rank *own = &agents->ranks[rank];
		struct tally *tally = tally_at(agents, rank, letter.start_s);

		if (own->life <= WIRE__LIFE__LIFE_STOPPED || own->ended_s >= letter.start_s)
			add_rank(&letter, rank, tally);
		clear_tally(tally);
	}
	if (!profile->n_vitals || dice__chance(&agents->dice, fleet->loss) ||
	    (letter.end_s > node->silent_from_s && letter.end_s <= node->silent_to_s))
		batch__free(letter.batch);
	else if (batch__store(letter.batch, store))
		abort();
}

void model_agents__deliver(struct model_agents *agents, struct store *store, double now_s)
{
	for (int index = 0; index < agents->node_count; index++) {
		struct model_node *node = &agents->nodes[index];

		for (; node->due_s <= now_s; schedule(agents, node)) {
			send_window(agents, index, store);
			node->window++;
		}
	}
}
