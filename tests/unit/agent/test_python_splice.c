/* Where Python frames land among native ones. Stacks are written as words, leaf first. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "agent/python/splice.h"
#include "common/macros.h"

#define MAX_WORDS 16
#define EVAL 0x100
#define COLD_EVAL 0x200
#define COLLECT 0x300
#define BIAS 0x7f0000000000
#define FRAME_BYTES 0x100
#define STACK_BOTTOM 0x7ffcfffffe00 /* the low half of an address wraps two frames up */

struct example {
	unsigned minor_version;
	/* "eval", "cold", "collect" and names that start with '_' or 'P' are the interpreter's. */
	const char *native;
	/* "f!" is an entry frame, and "f@2" one whose anchor lies in native frame 2. */
	const char *python;
	uint32_t flags;
	bool truncated;
	size_t capacity;
};

static size_t split(char *text, struct frame *frames)
{
	size_t count = 0;

	for (char *rest, *word = strtok_r(text, " ", &rest); word;
	     word = strtok_r(NULL, " ", &rest))
		frames[count++] = (struct frame){ .name = word };
	return count;
}

static struct native_frame make_native(const struct frame *frame, size_t index,
				       struct object *interpreter)
{
	uint64_t function = !strcmp(frame->name, "eval")      ? EVAL
			    : !strcmp(frame->name, "cold")    ? COLD_EVAL
			    : !strcmp(frame->name, "collect") ? COLLECT
							      : 1;

	return (struct native_frame){
		.frame = frame,
		.sp = STACK_BOTTOM + index * FRAME_BYTES,
		.cfa = STACK_BOTTOM + (index + 1) * FRAME_BYTES,
		.function = BIAS + function,
		.object = function != 1 || strchr("_P", frame->name[0]) ? interpreter : NULL,
	};
}

static struct python_frame make_python(const struct frame *frame)
{
	char *mark = strpbrk(frame->name, "!@");
	struct python_frame python = { .position = mark ? PYTHON_FRAME_ENTRY : 0 };

	if (mark && *mark == '@')
		python.anchor = (uint32_t)(STACK_BOTTOM + (mark[1] - '0') * FRAME_BYTES + 8);
	if (mark)
		*mark = '\0';
	return python;
}

static void expect(struct example example, const char *wanted)
{
	struct frame natives[MAX_WORDS], pythons[MAX_WORDS];
	const struct frame *named[MAX_WORDS], *out[2 * MAX_WORDS];
	struct native_frame native[MAX_WORDS];
	struct python_frame python[MAX_WORDS];
	char native_text[128], python_text[128], result[256] = "";
	uint64_t collector = COLLECT;
	struct interpreter interpreter = {
		.object = (struct object *)&collector,
		.runtime.layout.minor_version = example.minor_version,
		.eval = EVAL,
		.cold_eval = COLD_EVAL,
		.collector = { &collector, 1, 1 },
		.collector_known = true,
	};
	struct splice splice = {
		.interpreter = &interpreter,
		.bias = BIAS,
		.native = native,
		.python = python,
		.named = named,
		.gil_mark = &(struct frame){ .name = "GIL" },
		.gc_mark = &(struct frame){ .name = "GC" },
		.flags = example.flags,
		.truncated = example.truncated,
	};
	size_t count, length = 0;

	snprintf(native_text, sizeof(native_text), "%s", example.native);
	snprintf(python_text, sizeof(python_text), "%s", example.python);
	splice.native_count = split(native_text, natives);
	splice.python_count = split(python_text, pythons);
	for (size_t i = 0; i < splice.native_count; i++)
		native[i] = make_native(&natives[i], i, interpreter.object);
	for (size_t i = 0; i < splice.python_count; i++) {
		python[i] = make_python(&pythons[i]);
		named[i] = &pythons[i];
	}
	count = splice__merge(&splice, out, example.capacity ? example.capacity : 2 * MAX_WORDS);
	for (size_t i = 0; i < count; i++)
		length += snprintf(result + length, sizeof(result) - length, "%s ", out[i]->name);
	snprintf(result + length, sizeof(result) - length, splice.truncated ? "..." : ".");
	assert_string_equal(result, wanted);
}

#define EXPECT(wanted, version, ...)                                                               \
	expect((struct example){ .minor_version = version, .native = __VA_ARGS__ }, wanted)

static void groups_replace_their_eval_frames(void **state UNUSED)
{
	EXPECT("x c b y a main .", 12, "x eval y cold main", .python = "c b@1 a@3");
	EXPECT("x b y a main .", 9, "x cold y eval main", .python = "b! a!");
}

static void an_eval_frame_that_is_starting_runs_nothing(void **state UNUSED)
{
	EXPECT("eval y a main .", 12, "eval y eval main", .python = "a@2");
	EXPECT("eval y a main .", 9, "eval y eval main", .python = "a!");
}

static void python_frames_outlast_a_truncated_native_stack(void **state UNUSED)
{
	EXPECT("x c y b a ...", 12, "x eval y", .python = "c@1 b@5 a@7", .truncated = true);
	EXPECT("x c y b a ...", 10, "x eval y", .python = "c! b! a!", .truncated = true);
}

static void a_group_whose_eval_frame_was_skipped_keeps_its_place(void **state UNUSED)
{
	EXPECT("x b y a main .", 12, "x y eval main", .python = "b@0 a@2");
}

static void missing_python_callers_truncate_the_stack(void **state UNUSED)
{
	EXPECT("x c y b ...", 12, "x eval y eval z eval main", .python = "c@1 b",
	       .flags = PYTHON_STACK_DAMAGED);
	EXPECT("x c ...", 9, "x eval y eval main", .python = "c!", .flags = PYTHON_STACK_CUT);
	EXPECT("x eval main .", 12, "x eval main", .python = "", .flags = PYTHON_STACK_DAMAGED);
	EXPECT("x b ...", 12, "x eval main", .python = "b a@1", .capacity = 2);
}

static void only_the_interpreters_own_condition_is_the_gil(void **state UNUSED)
{
	EXPECT("pthread_cond_timedwait _take GIL a .", 12, "pthread_cond_timedwait _take eval",
	       .python = "a@2");
	EXPECT("pthread_cond_wait torch _call a .", 12, "pthread_cond_wait torch _call eval",
	       .python = "a@3");
	EXPECT("pthread_cond_wait PyThread_acquire_lock a .", 12,
	       "pthread_cond_wait PyThread_acquire_lock eval", .python = "a@2");
	EXPECT("pthread_cond_signal _drop a .", 12, "pthread_cond_signal _drop eval",
	       .python = "a@2");
}

static void a_collection_needs_both_the_flag_and_the_collector(void **state UNUSED)
{
	EXPECT("_visit collect GC a .", 12, "_visit collect eval", .python = "a@2",
	       .flags = PYTHON_STACK_COLLECTING);
	EXPECT("_visit collect a .", 12, "_visit collect eval", .python = "a@2");
	EXPECT("_other a .", 12, "_other eval", .python = "a@1", .flags = PYTHON_STACK_COLLECTING);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(groups_replace_their_eval_frames),
		cmocka_unit_test(an_eval_frame_that_is_starting_runs_nothing),
		cmocka_unit_test(python_frames_outlast_a_truncated_native_stack),
		cmocka_unit_test(a_group_whose_eval_frame_was_skipped_keeps_its_place),
		cmocka_unit_test(missing_python_callers_truncate_the_stack),
		cmocka_unit_test(only_the_interpreters_own_condition_is_the_gil),
		cmocka_unit_test(a_collection_needs_both_the_flag_and_the_collector),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
