#include "tests/unit/unit.h"

#include "agent/collectives/decoder.h"
#include "agent/collectives/functions.h"
#include "agent/collectives/layout.h"
#include "agent/collectives/thrift.h"
#include "agent/collectives/transfers.h"
#include "common/clock.h"

#define WORLD 0x1000
#define HALF 0x2000

static struct collective_call decode(struct decoder *decoder, const char *symbol,
				     struct collective_record record)
{
	struct collective_call call = { 0 };

	while (strcmp(collective_functions[record.function].symbol, symbol) != 0)
		record.function++;
	decoder__read(decoder, &record, &call);
	return call;
}

#define READ(decoder, symbol, ...)                                                                 \
	decode(decoder, symbol, (struct collective_record){ __VA_ARGS__ })

static struct collective_call first_call_after_split(int splits, int colour)
{
	struct decoder decoder = { 0 };
	struct collective_call call;

	READ(&decoder, "ncclCommInitRank", .subject = WORLD, .id_hash = 77, .size = 4);
	for (int i = 0; i < splits; i++)
		READ(&decoder, "ncclCommSplit", .communicator = WORLD, .subject = HALF,
		     .peer = colour);
	call = READ(&decoder, "ncclAllReduce", .communicator = HALF);
	decoder__clear(&decoder);
	return call;
}

static void test_a_split_is_named_by_its_parent_its_turn_and_its_colour(void **state UNUSED)
{
	struct collective_call calls[] = { first_call_after_split(1, 0),
					   first_call_after_split(1, 0),
					   first_call_after_split(1, 1),
					   first_call_after_split(2, 0) };

	assert_int_equal(calls[0].sequence, 0);
	assert_int_equal(strlen(calls[0].detail.communicator), 16);
	assert_string_equal(calls[0].detail.communicator, calls[1].detail.communicator);
	assert_string_not_equal(calls[0].detail.communicator, calls[2].detail.communicator);
	assert_string_not_equal(calls[0].detail.communicator, calls[3].detail.communicator);
}

static void test_a_dropped_record_ends_the_count_but_not_the_name(void **state UNUSED)
{
	struct decoder decoder = { 0 };
	struct collective_call call;

	READ(&decoder, "ncclCommInitRank", .subject = WORLD, .id_hash = 77, .rank = 1, .size = 4);
	assert_int_equal(READ(&decoder, "ncclAllReduce", .communicator = WORLD).sequence, 0);
	assert_int_equal(READ(&decoder, "ncclSend", .communicator = WORLD).sequence, -1);
	assert_int_equal(READ(&decoder, "ncclAllGather", .communicator = WORLD).sequence, 1);
	call = READ(&decoder, "ncclAllReduce", .communicator = WORLD, .dropped = 1);
	assert_int_equal(call.sequence, -1);
	assert_string_equal(call.detail.communicator, "000000000000004d");
	assert_int_equal(call.detail.size, 4);

	READ(&decoder, "ncclCommSplit", .communicator = WORLD, .subject = HALF, .dropped = 1);
	call = READ(&decoder, "ncclAllReduce", .communicator = HALF, .dropped = 1);
	assert_string_equal(call.detail.communicator, "");
	READ(&decoder, "ncclCommDestroy", .communicator = WORLD, .dropped = 1);
	call = READ(&decoder, "ncclAllReduce", .communicator = WORLD, .dropped = 1);
	assert_string_equal(call.detail.communicator, "");
	decoder__clear(&decoder);
}

static void test_fields_are_found_in_machine_code(void **state UNUSED)
{
	/* mov 0x1206d8(%r13),%eax; xor %ebx,%ebx; mov %eax,(%r14); then the same from 0x10(%rdi) */
	static const uint8_t copy[] = { 0x41, 0x8b, 0x85, 0xd8, 0x06, 0x12, 0x00, 0x31, 0xdb,
					0x41, 0x89, 0x06, 0x8b, 0x47, 0x10, 0x89, 0x06 };
	/* mov 0xd4(%rdi),%eax; lea 1(%rax),%edx; mov %edx,0xd4(%rdi); ret */
	static const uint8_t update[] = { 0x8b, 0x87, 0xd4, 0,    0, 0, 0x8d, 0x50,
					  0x01, 0x89, 0x97, 0xd4, 0, 0, 0,    0xc3 };

	assert_int_equal(layout__copied_field(copy, 12), 0x1206d8);
	assert_int_equal(layout__copied_field(copy, sizeof(copy)), 0);
	assert_int_equal(layout__copied_field(copy, 11), 0);
	assert_int_equal(layout__copied_field(update, sizeof(update)), 0);
	assert_int_equal(layout__updated_field(update, sizeof(update)), 0xd4);
}

/* Runs at a steady rate, and returns the share of the time that the last round cost. */
static double spend(struct thrift *thrift, uint64_t per_second, int rounds)
{
	double share = 0;

	for (int i = 0; i < rounds; i++) {
		struct thrift_bill bill = { .elapsed_ns = NS_PER_S / 10, .calls = per_second / 10 };

		bill.stacks = bill.calls / thrift->stack_every;
		bill.trap_ns = bill.calls * 2000;
		bill.stack_ns = bill.stacks * 20000;
		share = thrift->duty * (double)(bill.trap_ns + bill.stack_ns) /
			(double)bill.elapsed_ns;
		thrift__pay(thrift, &bill);
	}
	return share;
}

static void test_probes_stay_while_they_fit_and_never_cost_more(void **state UNUSED)
{
	struct thrift thrift = thrift__first(0.002);

	assert_true(spend(&thrift, 20, 1000) <= 0.002);
	assert_true(thrift.duty == 1 && thrift.stack_every == 1);
	spend(&thrift, 10000, 1);
	assert_true(spend(&thrift, 700, 1000) <= 0.002);
	assert_true(thrift.duty == 1 && thrift.stack_every > 1);
	assert_true(spend(&thrift, 5000, 100) <= 0.00201);
	assert_true(thrift.duty > 0.1 && thrift.duty < 0.2);
	spend(&thrift, 20, 10000);
	assert_true(thrift.duty == 1 && thrift.stack_every == 1);
}

static struct event transferred[4];
static size_t transfer_count;

static void keep_transfer(void *context UNUSED, const struct event *event)
{
	transferred[transfer_count++ % ARRAY_SIZE(transferred)] = *event;
}

static void add_call(struct transfers *transfers, const struct thread *thread,
		     const char *operation, const char *communicator, uint64_t from_ns)
{
	struct collective_call call = { thread, .time_ns = from_ns, .launch_from_ns = from_ns,
					.launch_until_ns = LAUNCH_ANY_TIME,
					.sequence = (int64_t)from_ns };
	struct event event = { .name = pool__string(transfers->pool, operation), .bytes = 100 };
	char detail[COLLECTIVE_DETAIL_BYTES];

	collective__set_word(call.detail.communicator, communicator, SIZE_MAX);
	collective_detail__write(&call.detail, detail);
	event.detail = pool__string(transfers->pool, detail);
	transfers__add_call(transfers, &call, &event);
}

static void test_a_kernel_gets_only_its_own_calls(void **state UNUSED)
{
	struct pool *pool = pool__new();
	const struct subject *subject = pool__subject(pool, &(struct subject){ .pid = 1 });
	const struct thread *one = pool__thread(pool, subject, 1, "a"),
			    *two = pool__thread(pool, subject, 2, "b");
	struct transfers transfers = { .pool = pool, .recorder = recorder__new(pool, NULL, 0) };
	const uint64_t launches_ns[] = { 35, 5, 25, 45, 70 };

	recorder__listen(transfers.recorder,
			 &(struct recorder_listener){ .on_event = keep_transfer });
	add_call(&transfers, one, "AllReduce", "aa", 10); /* its kernel was not traced */
	add_call(&transfers, one, "AllReduce", "aa", 20);
	add_call(&transfers, two, "AllGather", "aa", 22);
	add_call(&transfers, one, "Send", "aa", 30);
	add_call(&transfers, one, "Recv", "aa", 30);
	add_call(&transfers, one, "Send", "aa", 30);
	add_call(&transfers, one, "AllReduce", "aa", 40); /* these two have a kernel each */
	add_call(&transfers, one, "AllReduce", "bb", 40);
	add_call(&transfers, one, "AllReduce", "aa", 50);
	transfers__note_gap(&transfers, 60);
	/* A graph's kernel is not that of the latest call. */
	transfers__add_kernel(&transfers, &(struct event){ .thread = one, .graph = 1 }, 55);
	for (size_t i = 0; i < ARRAY_SIZE(launches_ns); i++)
		transfers__add_kernel(&transfers, &(struct event){ .thread = one }, launches_ns[i]);
	transfers__join(&transfers, 100);

	assert_int_equal(transfer_count, 2);
	assert_string_equal(transferred[0].name, "SendRecv");
	assert_int_equal(transferred[0].bytes, 200);
	assert_int_equal(transferred[1].number, 20);
	transfers__clear(&transfers);
	recorder__free(transfers.recorder);
	pool__free(pool);
}

static void test_bus_bytes_follow_nccl_tests(void **state UNUSED)
{
	assert_true(collective__volume("AllReduce", 4, 100).bus_bytes == 150);
	assert_true(collective__volume("AllGather", 4, 100).bus_bytes == 300);
	assert_true(collective__volume("ReduceScatter", 4, 100).in_bytes == 400);
	assert_true(collective__volume("Broadcast", 4, 100).bus_bytes == 100);
	assert_true(collective__volume("AllReduce", 0, 100).bus_bytes == 0);
}

static void test_a_detail_holds_only_plain_words(void **state UNUSED)
{
	struct collective_detail detail = collective_detail__read(
		"{\"communicator\":\"a\\\"\\n\\u001b\xc3\xa9/1\",\"rank\":-7,\"size\":1e3}");

	assert_string_equal(detail.communicator, "a_____/1");
	assert_int_equal(detail.rank, -1);
	assert_int_equal(detail.size, 0);
	assert_int_equal(collective_detail__read("[").peer, -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_split_is_named_by_its_parent_its_turn_and_its_colour),
		cmocka_unit_test(test_a_dropped_record_ends_the_count_but_not_the_name),
		cmocka_unit_test(test_fields_are_found_in_machine_code),
		cmocka_unit_test(test_probes_stay_while_they_fit_and_never_cost_more),
		cmocka_unit_test(test_a_kernel_gets_only_its_own_calls),
		cmocka_unit_test(test_bus_bytes_follow_nccl_tests),
		cmocka_unit_test(test_a_detail_holds_only_plain_words),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
