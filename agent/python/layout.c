#include "agent/python/layout.h"

#include <string.h>

#include "common/macros.h"

#define FIRST_VERSION 9
#define FIRST_PUBLISHING_VERSION 13

/* tests/e2e/test_python_layouts.py compares these with each version's headers. */
/* clang-format off */
static const struct python_layout layouts[] = {
	{
		.minor_version = 9, .runtime_interpreters = 32,
		.interpreter_next = 0, .interpreter_threads = 8, .interpreter_collecting = 816,
		.thread_next = 8, .thread_interpreter = 16, .thread_id = 176, .thread_frame = 24,
		.frame_previous = 24, .frame_code = 32, .frame_position = 104, .frame_globals = 48,
		.code_name = 112, .code_file = 104, .code_lines = 120, .code_first_line = 40,
		.ascii_data = 48, .unicode_data = 72,
	}, {
		.minor_version = 10, .runtime_interpreters = 32,
		.interpreter_next = 0, .interpreter_threads = 8, .interpreter_collecting = 816,
		.thread_next = 8, .thread_interpreter = 16, .thread_id = 176, .thread_frame = 24,
		.frame_previous = 24, .frame_code = 32, .frame_position = 96, .frame_globals = 48,
		.code_name = 112, .code_file = 104, .code_lines = 120, .code_first_line = 40,
		.ascii_data = 48, .unicode_data = 72,
	}, {
		.minor_version = 11, .runtime_interpreters = 40,
		.interpreter_next = 0, .interpreter_threads = 16, .interpreter_collecting = 848,
		.thread_next = 8, .thread_interpreter = 16, .thread_id = 152, .thread_frame = 56,
		.cframe_frame = 8, .cframe_previous = 16,
		.frame_previous = 48, .frame_code = 32, .frame_position = 56, .frame_globals = 8,
		.code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 72,
		.code_instructions = 184, .ascii_data = 48, .unicode_data = 72,
	}, {
		.minor_version = 12, .runtime_interpreters = 40,
		.interpreter_next = 0, .interpreter_threads = 72, .interpreter_collecting = 312,
		.thread_next = 8, .thread_interpreter = 16, .thread_id = 136, .thread_frame = 56,
		.cframe_frame = 0, .cframe_previous = 8, .frame_owner = 70,
		.frame_previous = 8, .frame_code = 0, .frame_position = 56, .frame_globals = 24,
		.code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 68,
		.code_instructions = 192, .ascii_data = 40, .unicode_data = 56,
	}, {
		.minor_version = 13, .runtime_interpreters = 632,
		.interpreter_next = 7264, .interpreter_threads = 7344, .interpreter_collecting = 7600,
		.thread_next = 8, .thread_interpreter = 16, .thread_id = 152, .thread_frame = 72,
		.frame_owner = 70,
		.frame_previous = 8, .frame_code = 0, .frame_position = 56, .frame_globals = 24,
		.code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 68,
		.code_instructions = 200, .ascii_data = 40, .unicode_data = 56,
	}, {
		.minor_version = 14, .runtime_interpreters = 808,
		.interpreter_next = 7272, .interpreter_threads = 7344, .interpreter_collecting = 7600,
		.thread_next = 8, .thread_interpreter = 16, .thread_id = 152, .thread_frame = 72,
		.frame_owner = 74,
		.frame_previous = 8, .frame_code = 0, .frame_position = 56, .frame_globals = 24,
		.code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 68,
		.code_instructions = 208, .ascii_data = 40, .unicode_data = 56,
	},
};

static const struct owner_layout owner_layouts[] = {
	{
		.function_code = 16, .function_globals = 24, .function_closure = 48,
		.function_name = 104, .function_bytes = 120, .code_constants = 56, .code_flags = 36,
		.type_flags = 168, .type_dict = 264, .dict_keys = 32, .tuple_items = 24,
	}, {
		.function_code = 48, .function_globals = 16, .function_closure = 72,
		.function_name = 40, .function_bytes = 128, .code_constants = 56, .code_flags = 36,
		.type_flags = 168, .type_dict = 264, .dict_keys = 32, .tuple_items = 24,
	},
};

/* Which word of _Py_DebugOffsets holds each offset. */
static const struct published_words {
	uint8_t runtime_interpreters, interpreter_next, interpreter_threads, interpreter_gc;
	uint8_t gc_collecting, thread_frame, thread_id, frame_owner, code_instructions;
} published_words[] = {
	{ 5, 8, 9, 10, 72, 23, 24, 33, 43 }, /* 3.13 */
	{ 5, 8, 9, 11, 82, 26, 27, 36, 48 }, /* 3.14 */
};
/* clang-format on */

_Static_assert(FIRST_VERSION + ARRAY_SIZE(layouts) ==
		       FIRST_PUBLISHING_VERSION + ARRAY_SIZE(published_words),
	       "a new version needs a row in both tables");

bool layout__find(unsigned minor_version, struct python_layout *out)
{
	if (minor_version < FIRST_VERSION || minor_version - FIRST_VERSION >= ARRAY_SIZE(layouts))
		return false;
	*out = layouts[minor_version - FIRST_VERSION];
	return true;
}

const struct owner_layout *layout__find_owners(unsigned minor_version)
{
	unsigned index = minor_version - FIRST_VERSION;

	return index < ARRAY_SIZE(owner_layouts) ? &owner_layouts[index] : NULL;
}

static bool adopt(__u16 *field, uint64_t offset)
{
	*field = (__u16)offset;
	return offset <= UINT16_MAX;
}

bool layout__adopt_published(struct python_layout *layout,
			     const uint64_t published[LAYOUT_PUBLISHED_BYTES / 8])
{
	const struct published_words *at;

	if (layout->minor_version < FIRST_PUBLISHING_VERSION)
		return true;
	at = &published_words[layout->minor_version - FIRST_PUBLISHING_VERSION];
	return memcmp(published, "xdebugpy", 8) == 0 &&
	       published[at->thread_frame] == layout->thread_frame &&
	       published[at->thread_id] == layout->thread_id &&
	       published[at->frame_owner] == layout->frame_owner &&
	       published[at->code_instructions] == layout->code_instructions &&
	       adopt(&layout->runtime_interpreters, published[at->runtime_interpreters]) &&
	       adopt(&layout->interpreter_next, published[at->interpreter_next]) &&
	       adopt(&layout->interpreter_threads, published[at->interpreter_threads]) &&
	       adopt(&layout->interpreter_collecting,
		     published[at->interpreter_gc] + published[at->gc_collecting]);
}
