#include "tests/unit/agent/tracee.h"

#include <dwarf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/stacks/expression.h"
#include "common/macros.h"

#define UPROBE_PAGE 0x10000

static const char *step_through(struct tracee *tracee, const char *program, const char *scene,
				const char *argument)
{
	tracee__start(tracee, program, scene, argument);
	tracee__run_to_breakpoint(tracee);
	tracee__step_through(tracee, SIZE_MAX);
	return tracee->seen;
}

static void stop_in(struct tracee *tracee, const char *program, const char *scene,
		    const char *argument)
{
	tracee__start(tracee, program, scene, argument);
	tracee__run_to_breakpoint(tracee);
	tracee__run_to_breakpoint(tracee);
	tracee__snapshot(tracee);
}

static void every_instruction_of_ordinary_code(void **state)
{
	const char *seen = step_through(*state, "scenes", "ordinary", NULL);

	assert_contains(seen, "\nspin<realigned<ordinary<play<main<");
	assert_contains(seen, "<__libc_start_main<_start\n");
	assert_contains(seen, "\nqsort@plt<ordinary<");
	assert_contains(seen, "\n[plt]<ordinary<");
	assert_contains(seen, "\nspin<on_signal<[signal]<");
	assert_contains(seen, "\ntime<ordinary<"); /* in the vDSO */
	assert_null(strchr(seen, '*'));
}

static void static_program_without_search_table(void **state)
{
	assert_contains(step_through(*state, "scenes-static", "ordinary", NULL),
			"\nspin<realigned<ordinary<play<main<");
}

static void frame_pointers_without_cfi(void **state)
{
	struct tracee *tracee = *state;

	assert_contains(step_through(tracee, "scenes-frame-pointers", "deep", "3"),
			"recurse<recurse<deep<play<main<");
	assert_contains(step_through(tracee, "scenes-frame-pointers", "ordinary", NULL),
			"<ordinary<play<main<");
}

static void loader_start_is_a_root(void **state)
{
	struct tracee *tracee = *state;

	tracee__start(tracee, "scenes", "ordinary", NULL);
	tracee__step_through(tracee, 2000);
	assert_contains(tracee->seen, "<");
}

static void thread_start_is_a_root(void **state)
{
	const char *seen = step_through(*state, "scenes", "thread", NULL);

	assert_contains(seen, "\nspin<play<in_thread<");
	assert_null(strstr(seen, "main"));
}

static void assembly_over_stale_return_addresses(void **state)
{
	const char *seen = step_through(*state, "scenes", "bare", NULL);

	assert_contains(seen, "\nbare_pushes<calls_directly*<bare<play<main<");
	assert_contains(seen, "\nbare_aligned<calls_directly*<bare<play<main<");
	assert_contains(seen, "\nbare_opaque<calls_directly*<bare<play<main<");
	assert_contains(seen, "\nbare_wrong_cfi<calls_directly*<bare<");
	assert_contains(seen, "\nbare_pushes<calls_indirectly*<bare<");
	assert_contains(seen, "\nbare_aligned<calls_indirectly*<bare<");
}

static void generated_code(void **state)
{
	assert_contains(step_through(*state, "scenes", "generated", NULL),
			"\n[generated code]<calls_indirectly*<generated<play<main<");
}

static void segment_addresses_unlike_offsets(void **state)
{
	assert_contains(
		step_through(*state, "scenes", "libraries", tracee__fixture("libskewed.so")),
		"<void space::work<int>(void (*)())<library_inner<library_entry<libraries<");
}

static void deep_recursion_is_whole_or_marked(void **state)
{
	struct tracee *tracee = *state;
	size_t recursions = 0;

	stop_in(tracee, "scenes", "deep", "500");
	for (const char *at = tracee__unwind(tracee); (at = strstr(at, "recurse")); at++)
		recursions++;
	assert_int_equal(recursions, 500);
	assert_true(tracee->result.complete);
	for (size_t i = 1; i < tracee->result.count; i++)
		assert_int_equal(tracee->frames[i - 1].cfa, tracee->frames[i].sp);
	assert_false(unwind__stack(tracee->space, &tracee->input, tracee->frames, 100).complete);

	tracee->input.stack_bytes = 2048;
	assert_null(strchr(tracee__unwind(tracee), '*'));
	assert_false(tracee->result.complete);
	assert_in_range(tracee->result.count, 50, 499);
}

/* All that /proc tells of a sleeping thread. */
static void only_pc_and_sp(void **state)
{
	struct tracee *tracee = *state;
	size_t count;

	stop_in(tracee, "scenes-frame-pointers", "deep", "5");
	tracee__unwind(tracee);
	count = tracee->result.count;
	tracee->input.unknown = ~(1U << DWARF_PC | 1U << DWARF_SP);
	tracee__unwind(tracee);
	assert_true(tracee->result.complete);
	assert_int_equal(tracee->result.count, count);
}

static void uprobe_page(void **state)
{
	struct mapping page = { UPROBE_PAGE, UPROBE_PAGE + 4096, .path = "[uprobes]" };
	struct tracee *tracee = *state;

	stop_in(tracee, "scenes", "deep", "2");
	tracee->input.registers[DWARF_PC] = UPROBE_PAGE + 128;
	assert_contains(tracee__unwind(tracee), "[unknown]<");
	assert_true(tracee->result.unmapped);

	address_space__add(tracee->space, &page);
	assert_contains(tracee__unwind(tracee), "[uprobes]<recurse*<recurse<deep<play<main<");
	assert_true(tracee->result.complete && !tracee->result.unmapped);
}

static void garbage_on_the_stack(void **state)
{
	struct tracee *tracee = *state;
	uint64_t *words = (uint64_t *)tracee->stack, code[8];
	unsigned int seed = 1;

	stop_in(tracee, "scenes", "deep", "100");
	tracee__unwind(tracee);
	for (size_t i = 0; i < ARRAY_SIZE(code); i++)
		code[i] = tracee->frames[i < 4 ? i : tracee->result.count + 3 - i].pc;
	for (int round = 0; round < 200; round++) {
		for (size_t i = 0; i < tracee->input.stack_bytes / sizeof(*words); i++)
			words[i] = rand_r(&seed) % 3
					   ? code[rand_r(&seed) % 8] + rand_r(&seed) % 2 * round
					   : tracee->input.stack_address + rand_r(&seed) % 4096;
		tracee->input.registers[DWARF_PC] = code[round % 8] + round;
		tracee__unwind(tracee);
		assert_true(tracee->result.count > 0);
	}
}

static bool evaluate(const struct operation *operations, size_t count, uint64_t *out)
{
	struct expression *expression = malloc(sizeof(*expression) + count * sizeof(*operations));
	struct registers registers = { .values[DWARF_SP] = 1000, .known = 1 << DWARF_SP };
	uint64_t word = 0x1234;
	struct unwind_input input = { .stack_address = 1000, .stack = &word, .stack_bytes = 8 };
	bool valid;

	*expression = (struct expression){ .target = EXPRESSION_CFA, .count = count };
	for (size_t i = 0; i < count; i++) {
		expression->operations[i] = operations[i];
		expression->operations[i].offset = 3 * i;
	}
	valid = expression__evaluate(expression, &input, &registers, 0, out);
	free(expression);
	return valid;
}

#define OP(name, operand) ((struct operation){ .code = DW_OP_##name, .first = (operand) })
#define EVALUATE(...)                                                                              \
	evaluate((struct operation[]){ __VA_ARGS__ },                                              \
		 sizeof((struct operation[]){ __VA_ARGS__ }) / sizeof(struct operation), &value)

static void expressions(void **state UNUSED)
{
	uint64_t value;

	assert_true(EVALUATE(OP(breg7, 0), OP(deref_size, 1), OP(plus_uconst, 1)));
	assert_int_equal(value, 0x35);
	assert_true(EVALUATE(OP(lit1, 0), OP(lit2, 0), OP(lit7, 0), OP(rot, 0), OP(minus, 0),
			     OP(mul, 0)));
	assert_int_equal(value, -7);
	assert_true(EVALUATE(OP(lit5, 0), OP(lit1, 0), OP(bra, 3), OP(neg, 0), OP(nop, 0)));
	assert_int_equal(value, 5);

	assert_false(EVALUATE(OP(breg7, 1), OP(deref, 0)));
	assert_false(EVALUATE(OP(breg6, 0)));
	assert_false(EVALUATE(OP(lit1, 0), OP(lit0, 0), OP(div, 0)));
	assert_false(EVALUATE(OP(lit1, 0), OP(skip, -3)));
	assert_false(EVALUATE(OP(lit1, 0), OP(dup, 0), OP(skip, -6)));
	assert_false(EVALUATE(OP(lit1, 0), OP(swap, 0)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TRACEE_TEST(every_instruction_of_ordinary_code),
		TRACEE_TEST(static_program_without_search_table),
		TRACEE_TEST(frame_pointers_without_cfi),
		TRACEE_TEST(loader_start_is_a_root),
		TRACEE_TEST(thread_start_is_a_root),
		TRACEE_TEST(assembly_over_stale_return_addresses),
		TRACEE_TEST(generated_code),
		TRACEE_TEST(segment_addresses_unlike_offsets),
		TRACEE_TEST(deep_recursion_is_whole_or_marked),
		TRACEE_TEST(only_pc_and_sp),
		TRACEE_TEST(uprobe_page),
		TRACEE_TEST(garbage_on_the_stack),
		cmocka_unit_test(expressions),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
