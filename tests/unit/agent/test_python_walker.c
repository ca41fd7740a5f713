/* The walker, from outside, on a made-up CPython 3.13 in this process's own memory; and its codes.
 */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "agent/python/layout.h"
#include "agent/python/walker.h"
#include "agent/stacks/stacks.h"
#include "common/clock.h"
#include "common/macros.h"

#define HEAP_BYTES (16 * 4096)
#define THREAD_POINTER 0x7f1234567000
#define CODE_TYPE 0xc0de
#define FIRST_LINE 10

struct world {
	struct pool *pool;
	struct stacks *stacks;
	struct address_space *space;
	struct codes *codes;
	struct python_runtime target;
	char *heap; /* an unmapped page follows */
	size_t used;
	char *thread, *frame, *code, *name;
	int retractions;
	struct python_stack stack;
};

static void set(char *object, size_t offset, uint64_t value)
{
	memcpy(object + offset, &value, sizeof(value));
}

static char *allocate(struct world *world, size_t bytes)
{
	world->used += bytes;
	return world->heap + world->used - bytes;
}

static char *write_str(const struct world *world, char *str, const char *text)
{
	set(str, PYTHON_OBJECT_SIZE, strlen(text));
	set(str, PYTHON_STR_STATE, 1 << 2 | PYTHON_STR_COMPACT | PYTHON_STR_ASCII);
	memcpy(str + world->target.layout.ascii_data, text, strlen(text) + 1);
	return str;
}

static void count_retraction(void *context, uint64_t id UNUSED)
{
	((struct world *)context)->retractions++;
}

/* Two threads, of which the second is ours and is at line 11 of f(). */
static void build_interpreter(struct world *world)
{
	const struct python_layout *at = &world->target.layout;
	char *runtime = allocate(world, 1024), *interpreter = allocate(world, 8192);
	char *other = allocate(world, 256), *lines = allocate(world, 64);
	char *entry = allocate(world, 128);

	world->thread = allocate(world, 256);
	world->frame = allocate(world, 128);
	world->code = allocate(world, 256);
	world->name = write_str(world, allocate(world, 2048), "f");
	world->target.runtime = (uintptr_t)runtime;
	world->target.code_type = CODE_TYPE;
	set(runtime, at->runtime_interpreters, (uintptr_t)interpreter);
	set(interpreter, at->interpreter_threads, (uintptr_t)other);
	set(other, at->thread_next, (uintptr_t)world->thread);
	set(world->thread, at->thread_id, THREAD_POINTER);
	set(world->thread, at->thread_interpreter, (uintptr_t)interpreter);
	set(world->thread, at->thread_frame, (uintptr_t)world->frame);
	entry[at->frame_owner] = PYTHON_OWNER_C;
	set(world->frame, at->frame_previous, (uintptr_t)entry);
	set(world->frame, at->frame_code, (uintptr_t)world->code);
	set(world->frame, at->frame_position, (uintptr_t)world->code + at->code_instructions);
	set(world->code, PYTHON_OBJECT_TYPE, CODE_TYPE);
	set(world->code, at->code_first_line, FIRST_LINE);
	set(world->code, at->code_name, (uintptr_t)world->name);
	set(world->code, at->code_lines, (uintptr_t)lines);
	set(world->code, at->code_file,
	    (uintptr_t)write_str(world, world->heap + HEAP_BYTES - 48, "a.py"));
	set(lines, PYTHON_OBJECT_SIZE, 3);
	set(lines, PYTHON_BYTES_DATA, 0x80 | 11 << 3); /* one line down */
}

static int set_up(void **state)
{
	struct world *world = calloc(1, sizeof(*world));

	assert_non_null(world);
	world->pool = pool__new();
	world->stacks = stacks__new(world->pool, NULL);
	world->space = address_space__new(world->stacks, getpid());
	world->codes = codes__new(world->pool, count_retraction, world);
	world->heap = mmap(NULL, HEAP_BYTES + 4096, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_int_equal(munmap(world->heap + HEAP_BYTES, 4096), 0);
	assert_true(layout__find(13, &world->target.layout));
	build_interpreter(world);
	*state = world;
	return 0;
}

static int tear_down(void **state)
{
	struct world *world = *state;

	munmap(world->heap, HEAP_BYTES);
	codes__free(world->codes);
	address_space__free(world->space);
	stacks__free(world->stacks);
	pool__free(world->pool);
	free(world);
	return 0;
}

static size_t walk(struct world *world)
{
	thread_states states = { 0 };
	size_t bytes;

	walker__list(&world->target, world->space, &states);
	bytes = walker__walk(&world->target, world->space, &states, THREAD_POINTER, world->codes,
			     &world->stack);
	vector__free(&states);
	return bytes;
}

static const struct frame *walk_to_leaf(struct world *world)
{
	struct code *code;

	assert_int_equal(walk(world), PYTHON_STACK_BYTES(1));
	code = codes__find(world->codes, world->stack.frames[0].code);
	assert_non_null(code);
	return code__frame(code, world->pool,
			   world->stack.frames[0].position & ~PYTHON_FRAME_ENTRY);
}

static void reads_names_up_to_the_end_of_a_mapping(void **state)
{
	const struct frame *frame = walk_to_leaf(*state);

	assert_string_equal(frame->name, "f");
	assert_string_equal(frame->file, "a.py");
	assert_int_equal(frame->first_line, FIRST_LINE);
	assert_int_equal(frame->line, FIRST_LINE + 1);
}

static void a_change_in_any_character_of_a_name_is_seen(void **state)
{
	struct world *world = *state;
	char name[PYTHON_MAX_TEXT_BYTES + 1] = "";

	for (size_t length = 1; length <= PYTHON_MAX_TEXT_BYTES; length++) {
		for (int last = 'a'; last <= 'b'; last++) {
			name[length - 1] = (char)last;
			write_str(world, world->name, name);
			assert_string_equal(walk_to_leaf(world)->name, name);
		}
	}
}

static void cycles_end(void **state)
{
	struct world *world = *state;
	const struct python_layout *at = &world->target.layout;
	char *twin = memcpy(allocate(world, 128), world->frame, 128);

	set(world->frame, at->frame_previous, (uintptr_t)twin);
	set(twin, at->frame_previous, (uintptr_t)world->frame);
	assert_int_equal(walk(world), sizeof(world->stack));
	assert_int_equal(world->stack.flags, PYTHON_STACK_CUT);

	twin[at->frame_owner] = world->frame[at->frame_owner] = PYTHON_OWNER_C;
	assert_int_equal(walk(world), PYTHON_STACK_BYTES(0));
	assert_int_equal(world->stack.flags, PYTHON_STACK_DAMAGED);

	set(world->thread, at->thread_id, 0);
	set(world->thread, at->thread_next, (uintptr_t)world->thread);
	assert_int_equal(walk(world), 0);
}

static void a_wild_pointer_keeps_the_frames_before_it(void **state)
{
	struct world *world = *state;

	walk_to_leaf(world);
	assert_int_equal(world->stack.flags, 0);
	for (uint64_t previous = 0; previous <= 8; previous += 8) {
		set(world->frame, world->target.layout.frame_previous, previous);
		assert_string_equal(walk_to_leaf(world)->name, "f");
		assert_int_equal(world->stack.flags, PYTHON_STACK_DAMAGED);
	}
}

static void garbage_in_any_word_is_survived(void **state)
{
	struct world *world = *state;
	const uint64_t values[] = {
		0, 1, UINT64_MAX, INT64_MAX, 0x7f7f7f7f7f7f7f7f, (uintptr_t)world->heap
	};

	for (uint64_t *word = (uint64_t *)(world->thread - 64); (char *)word < world->name + 64;
	     word++) {
		uint64_t saved = *word;

		for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
			*word = values[i];
			assert_in_range(walk(world), 0, sizeof(world->stack));
		}
		*word = saved;
	}
	assert_string_equal(walk_to_leaf(world)->name, "f");
}

static void idle_code_is_retracted_before_it_is_freed(void **state)
{
	struct world *world = *state;
	uint64_t id, now_ns = 0;

	walk_to_leaf(world);
	id = world->stack.frames[0].code;
	while (!world->retractions)
		codes__age(world->codes, now_ns += 3600 * NS_PER_S);
	assert_non_null(codes__find(world->codes, id));
	for (int i = 0; i < 3; i++)
		codes__age(world->codes, now_ns += 3600 * NS_PER_S);
	assert_null(codes__find(world->codes, id));
	assert_string_equal(walk_to_leaf(world)->name, "f");
}

static void a_record_that_points_outside_itself_is_refused(void **state)
{
	const struct world *world = *state;
	const struct python_span inside = { 0, 1, 1 };
	const struct python_code record = { .name = { sizeof(record), 1, 1 },
					    .file = inside,
					    .lines = inside };

	assert_int_equal(codes__add(world->codes, &record, sizeof(record)), -EINVAL);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(reads_names_up_to_the_end_of_a_mapping),
		TEST(a_change_in_any_character_of_a_name_is_seen),
		TEST(cycles_end),
		TEST(a_wild_pointer_keeps_the_frames_before_it),
		TEST(garbage_in_any_word_is_survived),
		TEST(idle_code_is_retracted_before_it_is_freed),
		TEST(a_record_that_points_outside_itself_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
