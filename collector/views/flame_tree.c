#include "collector/views/flame_tree.h"

#include <errno.h>
#include <math.h>

#include "common/macros.h"

#define LOOK_AHEAD ((size_t)4)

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

/* A stack's place in the order, with its text at the level being sorted. */
struct place {
	const struct tree_stack *stack;
	const char *text;
};

/* Places whose stacks are known to be equal below `level`. */
struct group {
	size_t first, count, level;
};

struct merger {
	struct flame_tree *tree;
	struct place *places;
	size_t *shared; /* for each place, how many levels it has in common with the one before */
	VECTOR(struct group) unsorted;
	VECTOR(uint32_t) names; /* by a frame's number: that of its name plus one, or 0 */
};

/* A place's stack. Stacks lie scattered in memory, so this starts to load those that follow. */
static inline const struct tree_stack *visit(const struct merger *merger, size_t at, size_t level)
{
	const struct place *places = merger->places;

	if (at + 3 * LOOK_AHEAD < merger->tree->stacks.count) {
		const struct stack *near = places[at + LOOK_AHEAD].stack->stack;

		__builtin_prefetch(places[at + 3 * LOOK_AHEAD].stack);
		__builtin_prefetch(places[at + 2 * LOOK_AHEAD].stack->stack);
		__builtin_prefetch(near->frames + MIN(level, near->depth));
		__builtin_prefetch(near->frames + near->depth);
	}
	return places[at].stack;
}

static size_t shared_levels(const struct merger *merger, struct group group)
{
	const struct tree_stack *a = merger->places[group.first].stack;
	size_t most = a->stack->depth + 1;

	for (size_t i = 1; i < group.count && most > group.level; i++) {
		const struct tree_stack *b = visit(merger, group.first + i, group.level);
		size_t level = group.level;

		most = MIN(most, b->stack->depth + 1);
		while (level < most &&
		       ((level && a->stack->frames[level - 1] == b->stack->frames[level - 1]) ||
			text_at(merger->tree, a, level) == text_at(merger->tree, b, level)))
			level++;
		most = level;
	}
	return most;
}

/* Any order that keeps common callers together will do, so it compares addresses. */
static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return COMPARE((uintptr_t)a->text, (uintptr_t)b->text);
}

/* Sorts by the first level that differs. Comparing whole stacks would reread their callers. */
static int split(struct merger *merger, struct group group)
{
	struct place *places = merger->places + group.first;
	size_t level = shared_levels(merger, group);

	for (size_t i = 0; i < group.count; i++)
		places[i].text =
			text_at(merger->tree, visit(merger, group.first + i, level), level);
	qsort(places, group.count, sizeof(*places), compare_places);
	for (size_t start = 0, end = 1; start < group.count; end++) {
		if (end < group.count) {
			merger->shared[group.first + end] = level;
			if (places[end].text == places[start].text)
				continue;
		}
		if (places[start].text && end - start > 1 &&
		    vector__push(&merger->unsorted,
				 (struct group){ group.first + start, end - start, level + 1 }))
			return -ENOMEM;
		start = end;
	}
	return 0;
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

/* A frame's name is looked up only once. */
static int add_level(struct merger *merger, const struct tree_stack *stack, size_t level)
{
	struct flame_tree *tree = merger->tree;
	struct tree_node node = { .depth = (uint32_t)level };
	size_t slot = level ? frame__number(stack->stack->frames[level - 1]) : 0;

	while (slot >= merger->names.count)
		if (vector__push(&merger->names, 0))
			return -ENOMEM;
	if (level && merger->names.items[slot]) {
		node.name = merger->names.items[slot] - 1;
		return vector__push(&tree->nodes, node);
	}
	if (add_node(tree, text_at(tree, stack, level), kind_at(stack, level), node))
		return -ENOMEM;
	if (level)
		merger->names.items[slot] = tree->nodes.items[tree->nodes.count - 1].name + 1;
	return 0;
}

/* A stack sorts before those that continue it, so its leaf is always the latest node. */
static int add_stack(struct merger *merger, const struct tree_stack *stack, size_t shared)
{
	struct flame_tree *tree = merger->tree;

	for (size_t level = shared; level <= stack->stack->depth; level++)
		if (add_level(merger, stack, level))
			return -ENOMEM;
	tree->nodes.items[tree->nodes.count - 1].self[stack->side] += stack->value;
	tree->total[stack->side] += stack->value;
	return 0;
}

static int merge(struct flame_tree *tree)
{
	size_t count = tree->stacks.count;
	struct merger merger = { .tree = tree,
				 .places = calloc(count + 1, sizeof(*merger.places)),
				 .shared = calloc(count + 1, sizeof(*merger.shared)) };
	int err = merger.places && merger.shared ? 0 : -ENOMEM;

	for (size_t i = 0; i < count && !err; i++)
		merger.places[i].stack = &tree->stacks.items[i];
	if (count && !err)
		err = split(&merger, (struct group){ .count = count });
	while (merger.unsorted.count && !err)
		err = split(&merger, merger.unsorted.items[--merger.unsorted.count]);
	for (size_t i = 0; i < count && !err; i++)
		err = add_stack(&merger, visit(&merger, i, merger.shared[i]), merger.shared[i]);
	free(merger.places);
	free(merger.shared);
	vector__free(&merger.unsorted);
	vector__free(&merger.names);
	return err;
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
