/* What a Python process can put in its own memory: code objects, frames, dicts and offsets. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/python/codes.h"
#include "agent/python/layout.h"
#include "agent/python/splice.h"
#include "agent/python/walker.h"
#include "agent/stacks/stacks.h"
#include "tests/fuzz/fuzz.h"

#define HEAP_WORDS 512
#define POINTER 0xfe /* the low byte of a word that stands for a pointer into the heap */
#define MAX_FRAMES 16

static struct pool *pool;
static struct address_space *space;
static uint64_t heap[HEAP_WORDS];

static void read_code(unsigned int minor, struct input input)
{
	struct codes *codes = codes__new(pool, NULL, NULL);
	struct python_code *record = (void *)input__text(input);

	if (input.bytes >= sizeof(*record))
		record->minor_version = minor;
	if (!codes__add(codes, record, input.bytes))
		for (uint32_t position = 0; position < 64; position += 7)
			code__frame(codes__find(codes, record->id), pool, position);
	codes__free(codes);
	free(record);
}

static void read_offsets(unsigned int minor, struct input input)
{
	uint64_t published[LAYOUT_PUBLISHED_BYTES / 8];
	struct python_layout layout;

	input__take(&input, published, sizeof(published));
	if (minor >= 13 && layout__find(minor, &layout))
		layout__adopt_published(&layout, published);
}

static void fill_heap(struct input input)
{
	input__take(&input, heap, sizeof(heap));
	for (size_t i = 0; i < HEAP_WORDS; i++)
		if ((heap[i] & 0xff) == POINTER)
			heap[i] = (uintptr_t)(heap + (heap[i] >> 8) % HEAP_WORDS);
}

/* The heap starts with the runtime. Its fields and the interpreter's are moved, so that they fit.
 */
static void walk_heap(unsigned int minor, struct input input)
{
	static struct python_stack stack;
	struct python_runtime target = { .runtime = (uintptr_t)heap, .code_type = 1 };
	struct codes *codes = codes__new(pool, NULL, NULL);
	thread_states states = { 0 };

	fill_heap(input);
	require(layout__find(minor, &target.layout));
	target.layout.runtime_interpreters = target.layout.interpreter_threads = 0;
	target.layout.interpreter_next = target.layout.interpreter_collecting = 8;
	walker__list(&target, space, &states);
	if (states.count)
		require(walker__walk(&target, space, &states, states.items[0].thread_pointer, codes,
				     &stack) <= sizeof(stack));
	vector__free(&states);
	codes__free(codes);
}

static void search_heap(unsigned int minor, struct input input)
{
	struct interpreter interpreter = { .owner_types = { 1, 2, 3, 4, 5 } };
	uint32_t budget = 1 << 20;
	const struct qualifier qualifier = { pool, space, &interpreter, 0, &budget };
	const struct bare_code code = { (uintptr_t)(heap + 32), (uintptr_t)heap,
					pool__string(pool, "f"), pool__string(pool, "a"), 1 };

	fill_heap(input);
	require(layout__find(9 + minor % 2, &interpreter.runtime.layout));
	if (qualifier__is_ready(&qualifier))
		qualifier__name(&qualifier, &code);
}

static void merge_frames(unsigned int minor, struct input input)
{
	static const struct frame frames[] = { { .name = "pthread_cond_wait" },
					       { .name = "Py" },
					       { 0 } };
	struct interpreter interpreter = { .object = (void *)frames,
					   .eval = 1,
					   .cold_eval = 2,
					   .runtime.layout.minor_version = minor,
					   .collector_known = true };
	const struct frame *named[MAX_FRAMES], *out[MAX_FRAMES];
	struct native_frame native[MAX_FRAMES];
	struct python_frame python[MAX_FRAMES];
	struct splice splice = { .interpreter = &interpreter,
				 .native = native,
				 .python = python,
				 .named = named,
				 .gil_mark = frames,
				 .gc_mark = frames };

	splice.native_count = input__byte(&input) % MAX_FRAMES;
	splice.python_count = input__byte(&input) % MAX_FRAMES;
	splice.flags = input__byte(&input);
	splice.truncated = input__byte(&input) & 1;
	for (size_t i = 0; i < MAX_FRAMES; i++) {
		uint8_t bits = input__byte(&input);

		named[i] = bits & 0x80 ? NULL : frames;
		native[i] = (struct native_frame){
			&frames[bits % 3], .sp = i * 16, .cfa = input__byte(&input),
			.function = bits >> 2 & 3, .object = bits & 0x10 ? interpreter.object : NULL
		};
		python[i] = (struct python_frame){ .position = bits & 0x20 ? PYTHON_FRAME_ENTRY : 0,
						   .anchor = input__byte(&input) };
	}
	require(splice__merge(&splice, out, MAX_FRAMES) <= MAX_FRAMES);
}

static void (*const readers[])(unsigned int minor,
			       struct input input) = { read_code, read_offsets, search_heap,
						       merge_frames, walk_heap };

void target__start(void)
{
	const uint32_t text = sizeof(struct python_code);
	const struct python_code code = { .id = 1,
					  .first_line = 1,
					  .name = { text, 4, 1 },
					  .file = { text, 8, 2 },
					  .lines = { text + 8, 24, 1 } };
	uint8_t seed[2 + sizeof(heap)];

	pool = pool__new();
	space = address_space__new(stacks__new(pool, NULL), getpid());
	for (size_t choice = 0; choice < ARRAY_SIZE(readers) * 6; choice++) {
		for (size_t i = 0; i < HEAP_WORDS; i++) {
			uint64_t word = i % 3 == 1 ? i % 7 : (i + choice) * 5 << 8 | POINTER;

			memcpy(seed + 2 + i * sizeof(word), &word, sizeof(word));
		}
		seed[0] = choice % ARRAY_SIZE(readers);
		seed[1] = choice / ARRAY_SIZE(readers);
		if (!seed[0])
			memcpy(seed + 2, &code, sizeof(code));
		fuzz__seed(seed, seed[0] ? sizeof(seed) : 256);
	}
}

void target__run(struct input input)
{
	uint8_t choice = input__byte(&input), minor = 9 + input__byte(&input) % 6;

	readers[choice % ARRAY_SIZE(readers)](minor, input);
	pool__sweep(pool);
}
