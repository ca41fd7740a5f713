/* Registers and a stack copy, unwound through this program's own real libraries. */
#include <string.h>
#include <unistd.h>

#include "agent/stacks/stacks.h"
#include "tests/fuzz/fuzz.h"

#define STACK_ADDRESS 0x7ffc00000000
#define MAX_WORDS 512

enum word_kind {
	WORD_PLAIN,
	WORD_CODE,
	WORD_STACK,
	WORD_KINDS,
};

static struct pool *pool;
static struct stacks *stacks;
static struct address_space *space;

void target__start(void)
{
	uint64_t words[64];

	pool = pool__new();
	stacks = stacks__new(pool, &(struct stacks_options){ .cache_bytes = 16 << 20 });
	space = address_space__new(stacks, getpid());
	require(!address_space__reload(space, NULL, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = i * 0x9e3779b97f4a7c15 << 8 | (i % 3 ? WORD_CODE : WORD_STACK);
	fuzz__seed(words, sizeof(words));
}

/* Random words would seldom point anywhere, so the low byte says where each one does. */
static uint64_t aim(uint64_t word)
{
	const struct mapping *code =
		address_space__at(space, (word >> 8 & 0xff) % address_space__count(space));

	if ((word & 0xff) % WORD_KINDS == WORD_CODE)
		return code->start + (word >> 16) % (code->end - code->start);
	if ((word & 0xff) % WORD_KINDS == WORD_STACK)
		return STACK_ADDRESS + (word >> 16 & 0x3ff);
	return word;
}

void target__run(struct input input)
{
	static struct native_frame frames[64];
	struct unwind_input snapshot = { .stack_address = STACK_ADDRESS };
	uint64_t *words;

	input__take(&input, snapshot.registers, sizeof(snapshot.registers));
	for (size_t i = 0; i < DWARF_REGISTERS; i++)
		snapshot.registers[i] = aim(snapshot.registers[i]);
	snapshot.stack_bytes = MIN(input.bytes, MAX_WORDS * sizeof(*words));
	snapshot.stack = words = malloc(snapshot.stack_bytes ?: 1);
	input__take(&input, words, snapshot.stack_bytes);
	for (size_t i = 0; i < snapshot.stack_bytes / sizeof(*words); i++)
		words[i] = aim(words[i]);
	require(unwind__stack(space, &snapshot, frames, ARRAY_SIZE(frames)).count <=
		ARRAY_SIZE(frames));
	free(words);
	stacks__trim(stacks);
	pool__sweep(pool);
}
