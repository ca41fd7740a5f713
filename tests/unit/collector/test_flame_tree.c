#include <stdio.h>
#include <string.h>

#include "collector/views/flame_tree.h"
#include "common/macros.h"
#include "tests/unit/collector/batches.h"
#include "tests/unit/unit.h"

static const struct stack *import(struct catalog *catalog, const char *frames)
{
	struct batch *batch = batch__new((struct batch_header){ 0 });
	uint32_t index = batch__stack(batch, frames);
	const struct stack *stack;

	assert_int_equal(catalog__enter(catalog, batch__wire(batch)), 0);
	stack = catalog__stack(catalog, index);
	assert_non_null(stack);
	batch__free(batch);
	return stack;
}

static void test_frames_of_one_name_stay_apart(UNUSED void **state)
{
	static const char *const labels[] = {
		"f",           "f_[s]",       "f",           "f_[k]",       "f (a.py:11)",
		"f (a.py:12)", "f (b.py:12)", "unk_lib@0x1", "unk_lib@0x2",
	};
	const struct stack *stacks[ARRAY_SIZE(labels)];
	struct catalog catalog;

	catalog__init(&catalog, (struct stack_view){ 0 });
	for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
		stacks[i] = import(&catalog, labels[i]);
		assert_string_equal(stacks[i]->frames[0]->label, labels[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
		assert_ptr_equal(import(&catalog, labels[i]), stacks[i]);
	catalog__clear(&catalog);
}

static void test_a_stack_of_many_new_names_is_whole(UNUSED void **state)
{
	const size_t depth = (size_t)3 * TABLE_KEYS_AT_ONCE;
	char text[1024] = "", label[32];
	const struct stack *stack;
	struct catalog catalog;

	for (size_t i = 0; i < depth; i++)
		snprintf(text + strlen(text), sizeof(text) - strlen(text), "%sf%zu", i ? ";" : "",
			 i);
	catalog__init(&catalog, (struct stack_view){ 0 });
	stack = import(&catalog, text);
	assert_int_equal(stack->depth, depth);
	for (size_t i = 0; i < depth; i++) {
		snprintf(label, sizeof(label), "f%zu", i);
		assert_string_equal(stack->frames[i]->label, label);
	}
	catalog__clear(&catalog);
}

/* A number's bits after its first, as frames that are named "0" and "1". */
static void spell(unsigned int number, char *text)
{
	for (int bit = 30 - __builtin_clz(number); bit >= 0; bit--) {
		*text++ = number >> bit & 1 ? '1' : '0';
		if (bit)
			*text++ = ';';
	}
	*text = '\0';
}

static void test_every_path_becomes_one_node(UNUSED void **state)
{
	enum {
		PATHS = 127,
		STRIDE = 50
	};
	struct flame_tree tree = { 0 };
	struct catalog catalog;
	unsigned int path[8] = { 0 };
	char text[16];

	catalog__init(&catalog, (struct stack_view){ 0 });
	for (unsigned int i = 0; i < 2 * PATHS; i++) {
		unsigned int number = i * STRIDE % PATHS + 1;

		spell(number, text);
		assert_int_equal(
			vector__push(&tree.stacks,
				     (struct tree_stack){ "main", import(&catalog, text), number,
							  i < PATHS ? TREE_SUBJECT : TREE_BASE }),
			0);
	}
	assert_int_equal(flame_tree__build(&tree, PATHS), 0);
	assert_int_equal(tree.nodes.count, PATHS);
	vector__each(node, &tree.nodes) {
		const struct tree_name *name = tree.names.values.items[node->name];

		assert_true(node->depth < ARRAY_SIZE(path));
		path[node->depth] =
			node->depth ? 2 * path[node->depth - 1] + (name->text[0] == '1') : 1;
		assert_int_equal((unsigned int)node->self[TREE_SUBJECT], path[node->depth]);
		assert_int_equal((unsigned int)node->self[TREE_BASE], path[node->depth]);
	}
	flame_tree__clear(&tree);
	catalog__clear(&catalog);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_frames_of_one_name_stay_apart),
		cmocka_unit_test(test_a_stack_of_many_new_names_is_whole),
		cmocka_unit_test(test_every_path_becomes_one_node),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
