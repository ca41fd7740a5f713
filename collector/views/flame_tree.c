#include "collector/views/flame_tree.h"

#include <errno.h>
#include <math.h>

#include "common/macros.h"

static const char folded_mark[] = "[smaller frames]";

/* Level 0 is the thread. NULL past the leaf. Equal texts have equal pointers. */
static const char *text_at(const struct flame_tree *tree, const struct tree_stack *stack,
			   size_t level)
{
	const struct frame *frame;

	if (!level)
		return stack->thread;
	if (level > stack->stack->depth)
		return NULL;
	frame = stack->stack->frames[level - 1];
	return tree->by_function ? frame->function : frame->label;
}

static const char *kind_at(const struct tree_stack *stack, size_t level)
{
	if (!level)
		return "thread";
	switch (stack->stack->frames[level - 1]->kind) {
	case WIRE__FRAME_KIND__FRAME_KERNEL:
		return "kernel";
	case WIRE__FRAME_KIND__FRAME_PYTHON:
		return "python";
	case WIRE__FRAME_KIND__FRAME_GENERATED:
		return "generated";
	case WIRE__FRAME_KIND__FRAME_MARK:
		return "mark";
	default:
		return "native";
	}
}

static size_t shared_levels(const struct flame_tree *tree, const struct tree_stack *a,
			    const struct tree_stack *b)
{
	size_t level = 0, most = MIN(a->stack->depth, b->stack->depth);

	if (a->thread != b->thread)
		return 0;
	while (level < most && (a->stack->frames[level] == b->stack->frames[level] ||
				text_at(tree, a, level + 1) == text_at(tree, b, level + 1)))
		level++;
	return level + 1;
}

/* Any order that keeps common callers together will do, so it compares addresses. */
static int compare_stacks(const void *left, const void *right, void *tree)
{
	size_t level = shared_levels(tree, left, right);

	return COMPARE((uintptr_t)text_at(tree, left, level),
		       (uintptr_t)text_at(tree, right, level));
}

static int add_node(struct flame_tree *tree, const char *text, const char *kind,
		    struct tree_node node)
{
	const char *key[] = { text, kind };
	struct tree_name *name = table__get(&tree->names, key, sizeof(key));

	if (!name)
		return -ENOMEM;
	*name = (struct tree_name){ text, kind };
	node.name = table__number(name);
	return vector__push(&tree->nodes, node);
}

/* A stack sorts before those that continue it, so its leaf is always the latest node. */
static int merge(struct flame_tree *tree)
{
	if (tree->stacks.count)
		qsort_r(tree->stacks.items, tree->stacks.count, sizeof(struct tree_stack),
			compare_stacks, tree);
	vector__each(stack, &tree->stacks) {
		size_t level =
			stack == tree->stacks.items ? 0 : shared_levels(tree, stack - 1, stack);

		for (; level <= stack->stack->depth; level++)
			if (add_node(tree, text_at(tree, stack, level), kind_at(stack, level),
				     (struct tree_node){ .depth = (uint32_t)level }))
				return -ENOMEM;
		tree->nodes.items[tree->nodes.count - 1].self[stack->side] += stack->value;
		tree->total[stack->side] += stack->value;
	}
	return 0;
}

/* Each node's share of both sides, with its descendants'. The caller frees the array. */
static double *weigh(const struct flame_tree *tree)
{
	size_t count = tree->nodes.count;
	double *weights = calloc(count, sizeof(*weights));
	double *below =
		calloc(count + 1, sizeof(*below)); /* by depth, of nodes yet without parent */

	for (size_t i = count; weights && below && i--;) {
		const struct tree_node *node = &tree->nodes.items[i];

		weights[i] = below[node->depth + 1];
		for (int side = 0; side < TREE_SIDES; side++)
			weights[i] += node->self[side] ? node->self[side] / tree->total[side] : 0;
		below[node->depth + 1] = 0;
		below[node->depth] += weights[i];
	}
	if (!below) {
		free(weights);
		return NULL;
	}
	free(below);
	return weights;
}

/* The least weight that no more than `max_nodes` exceed, to within a millionth of itself. */
static double find_threshold(const double *weights, size_t count, size_t max_nodes)
{
	double low = 0x1p-64, high = 2 * TREE_SIDES;

	while (high > low * (1 + 1e-6)) {
		double middle = sqrt(low * high);
		size_t above = 0;

		for (size_t i = 0; i < count; i++)
			above += weights[i] > middle;
		*(above > max_nodes ? &low : &high) = middle;
	}
	return high;
}

/* Adds the mark for what was folded at each depth from `depth` on. */
static int flush_marks(struct flame_tree *tree, struct tree_node *marks, size_t *open, size_t depth)
{
	for (; *open > depth; --*open) {
		struct tree_node *mark = &marks[*open - 1];

		if (!mark->self[TREE_SUBJECT] && !mark->self[TREE_BASE])
			continue;
		mark->depth = (uint32_t)*open - 1;
		if (add_node(tree, folded_mark, "mark", *mark))
			return -ENOMEM;
		tree->folded += mark->self[TREE_SUBJECT];
		*mark = (struct tree_node){ 0 };
	}
	return 0;
}

static int fold(struct flame_tree *tree, size_t max_nodes)
{
	size_t count = tree->nodes.count, open = 1; /* the depths that may have a mark */
	struct tree_node *all = tree->nodes.items, *marks = calloc(count + 1, sizeof(*marks));
	struct table names = tree->names;
	double *weights = weigh(tree);
	double threshold = weights ? find_threshold(weights, count, max_nodes) : 0;
	int err = weights && marks && names.values.items ? 0 : -ENOMEM;

	tree->nodes = (__typeof__(tree->nodes)){ 0 };
	tree->names = TABLE(struct tree_name);
	for (size_t i = 0; i < count && !err; i++) {
		const struct tree_name *name = names.values.items[all[i].name];

		err = flush_marks(tree, marks, &open, all[i].depth + 1);
		if (weights[i] > threshold) {
			err = err ?: add_node(tree, name->text, name->kind, all[i]);
			open++;
			continue;
		}
		for (int side = 0; side < TREE_SIDES; side++)
			marks[open - 1].self[side] += all[i].self[side];
	}
	err = err ?: flush_marks(tree, marks, &open, 0);
	table__clear(&names);
	free(weights);
	free(marks);
	free(all);
	return err;
}

int flame_tree__build(struct flame_tree *tree, size_t max_nodes)
{
	int err;

	tree->names = TABLE(struct tree_name);
	err = merge(tree);
	return err || tree->nodes.count <= max_nodes ? err : fold(tree, max_nodes);
}

void flame_tree__clear(struct flame_tree *tree)
{
	vector__free(&tree->stacks);
	vector__free(&tree->nodes);
	table__clear(&tree->names);
}
