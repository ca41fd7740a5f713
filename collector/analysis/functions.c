#include "collector/analysis/functions.h"

#include <errno.h>

static struct function *get_function(struct table *functions, const struct frame *frame,
				     enum function_grain grain)
{
	bool is_python = frame->kind == WIRE__FRAME_KIND__FRAME_PYTHON;
	const char *label = is_python && grain == GRAIN_LINE ? frame->label : frame->function;
	struct function *function = table__get(functions, &label, sizeof(label));

	if (function)
		function->label = label;
	return function;
}

static int add_stack(struct table *functions, const struct profile_row *row,
		     const struct stack *stack, enum function_grain grain, int side)
{
	bool seen_python = false;

	for (size_t i = stack->depth; i--;) {
		struct function *function = get_function(functions, stack->frames[i], grain);
		struct function_share *share;

		if (!function)
			return -ENOMEM;
		share = &function->sides[side];
		if (function->counted != row) {
			function->counted = row;
			share->total += row->amount.value;
			share->runnable += row->amount.runnable;
		}
		if (i == stack->depth - 1)
			share->self += row->amount.value;
		if (!seen_python && stack->frames[i]->kind == WIRE__FRAME_KIND__FRAME_PYTHON) {
			share->innermost += row->amount.value;
			seen_python = true;
		}
	}
	return 0;
}

int functions__add(struct table *functions, const struct profile *profile,
		   enum function_grain grain, int side)
{
	table__each(struct profile_row, row, &profile->rows) {
		const struct stack *stack = catalog__nonempty(profile->catalog, row->stack);

		if (!stack || add_stack(functions, row, stack, grain, side))
			return -ENOMEM;
	}
	return 0;
}
