#include "collector/diagnosis/activity.h"

#include <string.h>

#include "common/macros.h"

/* A text that begins with '^' must be at the start; any other may be anywhere. */
struct clue {
	const char *text;
	uint32_t traits;
};

#define WAITS_BY_POLLING (TRAIT_COMMUNICATION | TRAIT_POLLING)

static const struct clue python_files[] = {
	{ "^<frozen importlib", TRAIT_SETUP },
	{ "_dynamo/convert_frame.py", TRAIT_SETUP },
	{ "_inductor/compile_fx.py", TRAIT_SETUP },
	{ "distributed/checkpoint/", TRAIT_CHECKPOINT },
	{ "distributed/distributed_c10d.py", TRAIT_COMMUNICATION },
	{ "utils/data/dataloader.py", TRAIT_LOADER },
	{ "nvidia/dali/", TRAIT_LOADER },
};

static const struct clue python_functions[] = {
	{ "^init_process_group", TRAIT_SETUP },
	{ "^destroy_process_group", TRAIT_SETUP },
	{ "^DistributedDataParallel.__init__", TRAIT_SETUP },
	{ "save_pretrained", TRAIT_CHECKPOINT },
	{ "save_model", TRAIT_CHECKPOINT },
	{ "save_state", TRAIT_CHECKPOINT },
	{ "DataLoader", TRAIT_LOADER },
	{ "<genexpr>", TRAIT_NAMELESS },
	{ "comp>", TRAIT_NAMELESS },
};

/* The driver has no symbols, so its calls cannot be told apart. */
static const struct clue libraries[] = {
	{ "^libcuda.so", TRAIT_DRIVER },
	{ "^libnccl.so", TRAIT_COMMUNICATION },
	{ "^libmpi", WAITS_BY_POLLING },
};

static const struct clue native_functions[] = {
	{ "^c10d::", TRAIT_COMMUNICATION },
	{ "^gloo::", TRAIT_COMMUNICATION },
	{ "^c10d::ProcessGroupNCCL::WorkNCCL::wait", WAITS_BY_POLLING },
	{ "^torch::autograd::Engine::thread_init", TRAIT_AUTOGRAD_THREAD },
	{ "^torch::autograd::ReadyQueue::pop", TRAIT_AUTOGRAD_IDLE },
	{ "^ncclCommInit", TRAIT_SETUP },
	{ "^Py_Initialize", TRAIT_SETUP },
	{ "^Py_Finalize", TRAIT_SETUP },
	{ "^__run_exit_handlers", TRAIT_SETUP },
};

static const struct clue kernel_functions[] = {
	{ "^do_exit", TRAIT_SETUP },
	{ "fsync", TRAIT_FILE_WRITE },
	{ "file_write", TRAIT_FILE_WRITE },
	{ "^generic_perform_write", TRAIT_FILE_WRITE },
	{ "^balance_dirty_pages", TRAIT_FILE_WRITE },
};

static bool starts_with(const char *text, const char *start)
{
	while (*start && *text == *start) {
		text++;
		start++;
	}
	return !*start;
}

static uint32_t match(const char *text, const struct clue *clues, size_t count)
{
	uint32_t traits = 0;

	for (const struct clue *clue = clues; clue < clues + count; clue++)
		if (clue->text[0] == '^' ? starts_with(text, clue->text + 1)
					 : !!strstr(text, clue->text))
			traits |= clue->traits;
	return traits;
}

#define MATCH(text, clues) match(text, clues, ARRAY_SIZE(clues))

/* "checkpoint" alone is also the name for recomputing activations, which is work. */
static bool names_a_checkpoint(const char *name)
{
	if (!strstr(name, "heckpoint") && !strstr(name, "ckpt"))
		return false;
	return strstr(name, "save") || strstr(name, "write") || strstr(name, "load_");
}

static uint32_t python_traits(const char *name, const char *file)
{
	uint32_t traits = MATCH(file, python_files) | MATCH(name, python_functions);

	if (names_a_checkpoint(name) ||
	    (!strcmp(name, "save") && strstr(file, "torch/serialization.py")))
		traits |= TRAIT_CHECKPOINT;
	return traits | TRAIT_PYTHON | TRAIT_USER_SPACE;
}

uint32_t traits__of_frame(const Wire__Batch *batch, const Wire__Frame *frame)
{
	const char *name = batch->strings[frame->name];

	switch (frame->kind) {
	case WIRE__FRAME_KIND__FRAME_PYTHON:
		return python_traits(name, batch->strings[frame->file]);
	case WIRE__FRAME_KIND__FRAME_KERNEL:
		return MATCH(name, kernel_functions);
	case WIRE__FRAME_KIND__FRAME_MARK:
		return strcmp(name, "[Python GC]") ? 0 : TRAIT_GC;
	default:
		return MATCH(name, native_functions) |
		       MATCH(batch->strings[frame->library], libraries) | TRAIT_USER_SPACE |
		       (name[0] ? 0 : TRAIT_NAMELESS);
	}
}

uint32_t traits__of_action(const char *name)
{
	return names_a_checkpoint(name) || !strcmp(name, "checkpoint") ? TRAIT_CHECKPOINT : 0;
}

enum activity traits__activity(uint32_t traits, bool asleep)
{
	if (traits & TRAIT_SETUP)
		return ACTIVITY_SETUP;
	if (traits & TRAIT_CHECKPOINT)
		return ACTIVITY_CHECKPOINT;
	if (traits & TRAIT_GC)
		return ACTIVITY_GC;
	if (traits & TRAIT_DRIVER)
		return ACTIVITY_DEVICE_WAIT;
	if (traits & (asleep ? TRAIT_COMMUNICATION : TRAIT_POLLING))
		return ACTIVITY_PEER_WAIT;
	return traits & TRAIT_LOADER ? ACTIVITY_DATA_LOADER : ACTIVITY_WORK;
}

const char *activity__name(enum activity activity)
{
	static const char *const names[] = {
		[ACTIVITY_WORK] = "work",
		[ACTIVITY_PEER_WAIT] = "peer_wait",
		[ACTIVITY_DEVICE_WAIT] = "device_wait",
		[ACTIVITY_DATA_LOADER] = "data_loader",
		[ACTIVITY_GC] = "gc",
		[ACTIVITY_RUNNABLE] = "runnable",
		[ACTIVITY_CHECKPOINT] = "checkpoint",
		[ACTIVITY_SETUP] = "setup",
	};

	return names[activity];
}
