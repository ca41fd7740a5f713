#include <errno.h>
#include <stdlib.h>

#include "common/message.h"
#include "tests/unit/unit.h"

static uint8_t *encode(uint32_t stack_frame, size_t *bytes)
{
	Wire__Stack empty = WIRE__STACK__INIT, stack = WIRE__STACK__INIT;
	Wire__Profile profile = WIRE__PROFILE__INIT;
	Wire__Frame frame = WIRE__FRAME__INIT;
	Wire__Batch batch = WIRE__BATCH__INIT;
	uint8_t *message;

	stack.frames = &stack_frame;
	stack.n_frames = 1;
	batch.node = "n";
	batch.sequence = 1;
	batch.profile = &profile;
	batch.strings = (char *[]){ "", "bad \xff" };
	batch.n_strings = 2;
	batch.frames = (Wire__Frame *[]){ &frame };
	batch.n_frames = 1;
	batch.stacks = (Wire__Stack *[]){ &empty, &stack };
	batch.n_stacks = 2;
	assert_int_equal(message__encode(&batch, &message, bytes), 0);
	return message;
}

static void only_a_whole_message_of_this_version_is_read(void **state UNUSED)
{
	size_t bytes;
	uint8_t *message = encode(0, &bytes);
	const char *reason;
	Wire__Batch *batch;

	assert_int_equal(message__decode(message, bytes, &batch, &reason), 0);
	assert_string_equal(batch->strings[1], "bad ?");
	message__free(batch);
	for (size_t cut = 0; cut < bytes; cut++)
		assert_int_equal(message__decode(message, cut, &batch, &reason), -EBADMSG);
	message[4]++;
	assert_int_equal(message__decode(message, bytes, &batch, &reason), -EPROTONOSUPPORT);
	assert_contains(reason, "upgrade");
	free(message);
}

static void an_index_out_of_range_is_refused(void **state UNUSED)
{
	size_t bytes;
	uint8_t *message = encode(1, &bytes);
	const char *reason;
	Wire__Batch *batch;

	assert_int_equal(message__decode(message, bytes, &batch, &reason), -EBADMSG);
	assert_contains(reason, "do not exist");
	free(message);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_whole_message_of_this_version_is_read),
		cmocka_unit_test(an_index_out_of_range_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
