/* large_capture.c - `large_capture DIR RANKS EVENTS` stores a capture of the job "large". */
#include <stdio.h>
#include <stdlib.h>

#include "common/collective.h"
#include "common/log.h"
#include "common/macros.h"
#include "tests/unit/collector/batches.h"

#define RANKS_PER_NODE 8
#define LAUNCHES_PER_STEP 20
/* Its launches and kernels, a collective's call and transfer, a sample and the step itself. */
#define EVENTS_PER_STEP (2 * LAUNCHES_PER_STEP + 4)
#define STEPS_PER_CHUNK 25
#define STEP_NS 10000000
#define LAUNCH_NS (STEP_NS / LAUNCHES_PER_STEP)
#define KERNEL_NAMES 50

struct job {
	uint32_t ranks, steps;
};

struct rank {
	struct batch *batch;
	uint32_t node, thread, detail;
	uint32_t stacks[LAUNCHES_PER_STEP], names[KERNEL_NAMES];
};

/* Each node's clock is up to 500 ms and 50 ppm off. */
static Wire__Event *add(const struct rank *rank, Wire__Kind kind, int64_t start_ns,
			uint64_t duration_ns, uint32_t name)
{
	int64_t skew_ns =
		rank->node * 7919 % 500 * 1000000 + start_ns * (rank->node % 51) / 1000000;
	Wire__Event *event =
		batch__event(rank->batch, kind, rank->thread, "", start_ns + skew_ns, duration_ns);

	event->name = name;
	return event;
}

static void add_step(const struct rank *rank, uint32_t step)
{
	static const uint32_t grid[] = { 128, 4, 1 }, block[] = { 256, 1, 1 };
	uint32_t launch = batch__string(rank->batch, "cuLaunchKernel");
	uint32_t operation = batch__string(rank->batch, "AllReduce");
	int64_t start_ns = (int64_t)step * STEP_NS, at_ns = start_ns;
	uint64_t correlation = (uint64_t)step * LAUNCHES_PER_STEP;

	add(rank, WIRE__KIND__KIND_STEP, start_ns, STEP_NS - 1000, 0)->number = step;
	add(rank, WIRE__KIND__KIND_SAMPLE, start_ns, STEP_NS, 0)->stack =
		rank->stacks[step % LAUNCHES_PER_STEP];
	for (int i = 0; i < 2 * LAUNCHES_PER_STEP; i++) {
		Wire__Event *event;

		at_ns = start_ns + (int64_t)i / 2 * LAUNCH_NS + (int64_t)i % 2 * 9000;
		if (i % 2)
			event = add(rank, WIRE__KIND__KIND_KERNEL, at_ns, LAUNCH_NS / 2,
				    rank->names[correlation % KERNEL_NAMES]);
		else
			event = add(rank, WIRE__KIND__KIND_LAUNCH, at_ns, 5000, launch);
		correlation += i % 2 == 0;
		event->correlation = correlation;
		event->stack = rank->stacks[i / 2];
		event->stream = 7;
		batch__shape(rank->batch, event, grid, block);
	}
	for (int on_device = 0; on_device < 2; on_device++) {
		Wire__Event *event = on_device ? add(rank, WIRE__KIND__KIND_TRANSFER, at_ns,
						     LAUNCH_NS / 2, operation)
					       : add(rank, WIRE__KIND__KIND_COLLECTIVE,
						     at_ns - 10000, 0, operation);

		event->number = step;
		event->detail = rank->detail;
		event->bytes = 1 << 20;
		event->correlation = on_device ? correlation : 0;
	}
}

static struct rank enter(struct batch *batch, struct job job, uint32_t number)
{
	const struct collective_detail detail = { "nccl",          "world", "Float",   "RING/LL",
						  (int32_t)number, -1,      job.ranks, 4 };
	struct rank rank = { .batch = batch, .node = number / RANKS_PER_NODE };
	char text[COLLECTIVE_DETAIL_BYTES];

	rank.thread =
		batch__thread(batch, (struct batch_thread){ .pid = 100 + number % RANKS_PER_NODE,
							    .tid = 100 + number % RANKS_PER_NODE,
							    .rank = (int32_t)number,
							    .world_size = job.ranks });
	collective_detail__write(&detail, text);
	rank.detail = batch__string(batch, text);
	for (int i = 0; i < LAUNCHES_PER_STEP; i++) {
		snprintf(text, sizeof(text),
			 "_start;main;<module> (/src/train.py:90);train (/src/train.py:61);"
			 "Model.forward (/src/model.py:204);Block.forward (/src/model.py:%d);"
			 "at::native::addmm;cuLaunchKernel",
			 100 + i);
		rank.stacks[i] = batch__stack(batch, text);
	}
	for (int i = 0; i < KERNEL_NAMES; i++) {
		snprintf(text, sizeof(text),
			 "void at::native::vectorized_elementwise_kernel<4, "
			 "at::native::Functor%d<float>, std::array<char*, 3ul> >(int)",
			 i);
		rank.names[i] = batch__string(batch, text);
	}
	return rank;
}

static int store_chunk(struct store *store, struct job job, uint32_t first_rank, uint32_t chunk)
{
	uint32_t first_step = chunk * STEPS_PER_CHUNK,
		 end = MIN(first_step + STEPS_PER_CHUNK, job.steps);
	struct batch *batch;
	char node[32];

	snprintf(node, sizeof(node), "node%04u", first_rank / RANKS_PER_NODE);
	batch = batch__new((struct batch_header){ .node = node,
						  .job = "large",
						  .sequence = chunk + 1,
						  .capture = "large",
						  .chunk = chunk,
						  .last = end == job.steps });
	for (uint32_t i = first_rank; i < MIN(first_rank + RANKS_PER_NODE, job.ranks); i++) {
		const struct rank rank = enter(batch, job, i);

		for (uint32_t step = first_step; step < end; step++)
			add_step(&rank, step);
	}
	return batch__store(batch, store);
}

int main(int argc, char **argv)
{
	struct job job = { .ranks = argc == 4 ? strtoul(argv[2], NULL, 10) : 0 };
	struct store *store = NULL;
	int err;

	if (!job.ranks) {
		log_error("usage: large_capture DIR RANKS EVENTS");
		return EXIT_FAILURE;
	}
	job.steps = strtoul(argv[3], NULL, 10) / job.ranks / EVENTS_PER_STEP + 1;
	err = store__open(argv[1], STORE_WRITE, &store) ?: store__begin(store);
	for (uint32_t rank = 0; rank < job.ranks; rank += RANKS_PER_NODE)
		for (uint32_t chunk = 0; !err && chunk * STEPS_PER_CHUNK < job.steps; chunk++)
			err = store_chunk(store, job, rank, chunk);
	err = err ?: store__commit(store);
	store__free(store);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}
