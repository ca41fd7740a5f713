#include "collector/diagnosis/stack_memo.h"

#include <errno.h>

#include "collector/diagnosis/activity.h"

#define KNOWN (1u << 31)

int stack_memo__init(struct stack_memo *memo, const Wire__Batch *batch)
{
	uint32_t *block = calloc(2 * batch->n_frames + batch->n_stacks + 1, sizeof(*block));

	if (!block)
		return -ENOMEM;
	*memo = (struct stack_memo){ .batch = batch,
				     .frame_traits = block,
				     .frame_lines = block + batch->n_frames,
				     .stack_traits = block + 2 * batch->n_frames };
	return 0;
}

void stack_memo__clear(struct stack_memo *memo)
{
	free(memo->frame_traits);
	*memo = (struct stack_memo){ 0 };
}

uint32_t stack_memo__traits(struct stack_memo *memo, uint32_t stack)
{
	const Wire__Batch *batch = memo->batch;
	const Wire__Stack *frames = batch->stacks[stack];
	uint32_t traits = memo->stack_traits[stack];

	if (traits)
		return traits;
	for (size_t i = 0; i < frames->n_frames; i++) {
		uint32_t frame = frames->frames[i];

		if (!memo->frame_traits[frame])
			memo->frame_traits[frame] =
				traits__of_frame(batch, batch->frames[frame]) | KNOWN;
		traits |= memo->frame_traits[frame];
	}
	return memo->stack_traits[stack] = traits | KNOWN;
}

int stack_memo__path(struct stack_memo *memo, struct codebook *book, uint32_t stack,
		     enum activity activity)
{
	uint32_t wanted = stack_memo__traits(memo, stack) & TRAIT_PYTHON ?: TRAIT_USER_SPACE;
	const Wire__Stack *frames = memo->batch->stacks[stack];
	union {
		struct code_path path;
		uint32_t room[2 + PATH_MAX_DEPTH];
	} buffer;
	struct code_path *path = &buffer.path;

	path->activity = activity;
	path->depth = 0;
	for (size_t i = 0; i < frames->n_frames && path->depth < PATH_MAX_DEPTH; i++) {
		uint32_t frame = frames->frames[i];

		if ((memo->frame_traits[frame] & (wanted | TRAIT_NAMELESS)) != wanted)
			continue;
		if (!memo->frame_lines[frame]) {
			int line =
				codebook__add_line(book, memo->batch, memo->batch->frames[frame]);

			if (line < 0)
				return line;
			memo->frame_lines[frame] = (uint32_t)line | KNOWN;
		}
		path->lines[path->depth++] = memo->frame_lines[frame] & ~KNOWN;
	}
	return codebook__add_path(book, path);
}
