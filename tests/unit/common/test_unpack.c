/* The quick unpacker against protobuf-c's, on a batch and on seeded damage to it. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "common/unpack.h"
#include "common/wire.pb-c.h"
#include "tests/unit/unit.h"

#define ROOM 4096
#define TRIALS 30000

static size_t pack_example(uint8_t *out)
{
	uint32_t frames[] = { 0, 127, 128, 20000, UINT32_MAX, 1 };
	uint64_t counts[] = { 1, UINT64_MAX };
	char *strings[] = { "", "a", "b", "c", "d", "\u00e9" };
	Wire__Stack stack = WIRE__STACK__INIT, *stacks[] = { &stack, &stack };
	Wire__Process process = WIRE__PROCESS__INIT, *processes = &process;
	Wire__Total total = WIRE__TOTAL__INIT, *totals = &total;
	Wire__Profile profile = WIRE__PROFILE__INIT;
	Wire__Range range = WIRE__RANGE__INIT;
	Wire__Batch batch = WIRE__BATCH__INIT;

	stack = (Wire__Stack){ stack.base, ARRAY_SIZE(frames), frames, true };
	process.rank = -1;
	range.least = INT64_MIN;
	total.kind = WIRE__KIND__KIND_GAUGE;
	total.weight = 0.1;
	total.range = &range;
	total.bucket_counts = counts;
	total.n_bucket_counts = ARRAY_SIZE(counts);
	profile.totals = &totals;
	profile.n_totals = batch.n_processes = 1;
	batch.node = "node";
	batch.agent_run = UINT64_MAX - 1;
	batch.strings = strings;
	batch.n_strings = ARRAY_SIZE(strings);
	batch.stacks = stacks;
	batch.n_stacks = ARRAY_SIZE(stacks);
	batch.processes = &processes;
	batch.profile = &profile;
	return wire__batch__pack(&batch, out);
}

static void drop_unknown_fields(ProtobufCMessage *message)
{
	message->n_unknown_fields = 0;
	for (unsigned int i = 0; i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
		void **member = (void **)((char *)message + field->offset);
		size_t *count = (size_t *)((char *)message + field->quantifier_offset);

		if (field->type != PROTOBUF_C_TYPE_MESSAGE || !*member)
			continue;
		if (field->label != PROTOBUF_C_LABEL_REPEATED)
			drop_unknown_fields(*member);
		for (size_t j = 0; field->label == PROTOBUF_C_LABEL_REPEATED && j < *count; j++)
			drop_unknown_fields(((void **)*member)[j]);
	}
}

static void *take(void *arena, size_t bytes)
{
	return arena__take(arena, bytes);
}

static void leave(UNUSED void *arena, UNUSED void *taken)
{
}

/* Returns whether the bytes are valid. Their copy has no slack, so ASan sees any overrun. */
static bool compare(const uint8_t *data, size_t bytes)
{
	uint8_t *exact = memcpy(malloc(bytes), data, bytes), packed[2][ROOM];
	struct arena arena = { 0 };
	ProtobufCAllocator allocator = { take, leave, &arena };
	Wire__Batch *ours = protobuf__unpack(&wire__batch__descriptor, exact, bytes, &arena);
	Wire__Batch *theirs = wire__batch__unpack(&allocator, bytes, exact);

	assert_int_equal(!ours, !theirs);
	if (ours && theirs) {
		drop_unknown_fields(&ours->base);
		drop_unknown_fields(&theirs->base);
		bytes = wire__batch__pack(ours, packed[0]);
		assert_int_equal(wire__batch__pack(theirs, packed[1]), bytes);
		assert_memory_equal(packed[0], packed[1], bytes);
	}
	arena__clear(&arena);
	free(exact);
	return ours;
}

static void it_agrees_with_protobuf_c(UNUSED void **state)
{
	uint8_t example[ROOM], damaged[ROOM];
	size_t bytes = pack_example(example);
	unsigned int seed = 1, valid = 0;

	assert_true(compare(example, bytes));
	memcpy(example + bytes, example, bytes); /* two in a row are merged */
	for (size_t cut = 1; cut <= 2 * bytes; cut++)
		compare(example, cut);
	for (int trial = 0; trial < TRIALS; trial++) {
		memcpy(damaged, example, bytes);
		for (int i = 0; i <= trial % 3; i++)
			damaged[(size_t)rand_r(&seed) % bytes] = (uint8_t)rand_r(&seed);
		valid += compare(damaged, bytes);
	}
	assert_in_range(valid, TRIALS / 20, TRIALS - TRIALS / 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(it_agrees_with_protobuf_c) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
