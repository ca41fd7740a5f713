/* flame_tree.h - stacks merged by their common callers. One thread per tree. */
#ifndef LOCKSTEP_FLAME_TREE_H
#define LOCKSTEP_FLAME_TREE_H

#include "collector/analysis/catalog.h"

enum tree_side {
	TREE_SUBJECT,
	TREE_BASE, /* what the subject is compared with */
	TREE_SIDES,
};

/* Its strings and its stack are of one catalog. */
struct tree_stack {
	const char *thread;
	const struct stack *stack;
	double value;
	enum tree_side side;
};

/* Its number in `names` is what nodes refer to. */
struct tree_name {
	const char *text;
	const char *kind; /* "thread", "native", "kernel", "python", "generated" or "mark" */
};

struct tree_node {
	uint32_t name, depth; /* threads have depth 0 */
	double self[TREE_SIDES];
};

/* All zeros is an empty one. */
struct flame_tree {
	bool by_function; /* Python frames that differ only in their line are one node */
	VECTOR(struct tree_stack) stacks; /* the caller adds them */
	double total[TREE_SIDES];

	struct table names;
	VECTOR(struct tree_node) nodes; /* each is followed by its descendants */
	double folded; /* the subject's value under marks that stand for frames left out */
};

/*
 * Fills the rest from `stacks`. Keeps the `max_nodes` widest nodes, and gives each that loses
 * children one mark with their value, so that totals stay exact. Returns 0 or -ENOMEM.
 */
int flame_tree__build(struct flame_tree *tree, size_t max_nodes);
void flame_tree__clear(struct flame_tree *tree);

#endif
