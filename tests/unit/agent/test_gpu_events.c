/* The join, the window schedule and the scaling. */
#include <math.h>

#include "agent/gpu/library/join.h"
#include "agent/gpu/windows/scaler.h"
#include "agent/gpu/windows/schedule.h"
#include "common/clock.h"
#include "tests/unit/unit.h"

static struct pool *pool;
static struct join *join;
static const struct thread *launcher, *whole_process;
static const struct stack *stacks[2];
static struct event seen[16];
static size_t seen_count;

static void collect(UNUSED void *context, const struct gpu_event *event)
{
	assert_true(seen_count < ARRAY_SIZE(seen));
	seen[seen_count++] = event->event;
}

static int set_up(UNUSED void **state)
{
	const struct subject *subject;

	pool = pool__new();
	subject = pool__subject(pool, &(struct subject){ .pid = 7 });
	launcher = pool__thread(pool, subject, 8, "launcher");
	whole_process = pool__thread(pool, subject, 0, "process");
	for (uint32_t i = 0; i < ARRAY_SIZE(stacks); i++) {
		const struct frame *frame = pool__frame(pool, &(struct frame){ .line = i + 1 });

		stacks[i] = pool__stack(pool, &frame, 1, false);
	}
	join = join__new(collect, NULL);
	seen_count = 0;
	return 0;
}

static int tear_down(UNUSED void **state)
{
	join__free(join);
	pool__free(pool);
	return 0;
}

static void add_launch(uint32_t id, uint32_t stack_weight, bool many)
{
	struct gpu_event launch = { .event = { .kind = WIRE__KIND__KIND_LAUNCH,
					       .thread = launcher },
				    .stack_weight = stack_weight };

	join__add_launch(join, id, &launch, many, 1);
}

static void add_kernel(uint32_t id)
{
	join__add_work(join, id,
		       &(struct event){ .kind = WIRE__KIND__KIND_KERNEL, .thread = whole_process },
		       1);
}

static void parts_join_in_any_order(UNUSED void **state)
{
	static const char *const orders[] = { "slk", "skl", "lsk", "lks", "ksl", "kls" };

	for (uint32_t id = 1; id <= ARRAY_SIZE(orders); id++) {
		seen_count = 0;
		for (const char *part = orders[id - 1]; *part; part++) {
			if (*part == 's')
				join__add_stack(join, id, launcher, stacks[id % 2], 1);
			else if (*part == 'l')
				add_launch(id, 1, false);
			else
				add_kernel(id);
			join__release(join, 1, false);
		}
		assert_int_equal(seen_count, 2);
		assert_int_not_equal(seen[0].kind, seen[1].kind);
		for (size_t i = 0; i < seen_count; i++) {
			assert_ptr_equal(seen[i].stack, stacks[id % 2]);
			assert_ptr_equal(seen[i].thread, launcher);
			assert_int_equal(seen[i].correlation, id);
		}
	}
}

static void a_graph_launch_joins_many_kernels(UNUSED void **state)
{
	join__add_stack(join, 5, launcher, stacks[0], 1);
	add_launch(5, 1, true);
	for (int i = 0; i < 3; i++)
		add_kernel(5);
	assert_int_equal(seen_count, 4);
	assert_ptr_equal(seen[3].stack, stacks[0]);
}

static void what_stays_unmatched_is_kept(UNUSED void **state)
{
	add_kernel(9);
	add_launch(10, 1, false);
	join__release(join, JOIN_PATIENCE_NS, false);
	assert_true(join__is_waiting(join));
	join__release(join, 1 + JOIN_PATIENCE_NS, false);
	assert_false(join__is_waiting(join));
	assert_int_equal(seen_count, 2);
	assert_ptr_equal(seen[0].thread, whole_process);
	assert_null(seen[0].stack);
	assert_null(seen[1].stack);
}

static void correlations_stay_distinct_when_ids_wrap(UNUSED void **state)
{
	add_launch(UINT32_MAX, 0, false);
	add_launch(1, 0, false);
	add_kernel(UINT32_MAX);
	add_kernel(1);
	assert_int_equal(seen_count, 4);
	assert_int_equal(seen[2].correlation, UINT32_MAX);
	assert_int_equal(seen[1].correlation, (1ULL << 32) + 1);
	assert_int_equal(seen[3].correlation, seen[1].correlation);
}

static void a_reused_id_does_not_get_the_old_stack(UNUSED void **state)
{
	join__add_stack(join, 5, launcher, stacks[0], 1);
	add_launch(5, 1, true);
	add_launch(5, 0, false);
	add_kernel(5);
	assert_int_equal(seen_count, 3);
	assert_null(seen[2].stack);
}

static void each_interval_has_one_window_at_any_phase(UNUSED void **state)
{
	const uint64_t interval_ns = 2 * NS_PER_S, first = 850000000;
	uint64_t start_ns = first * interval_ns - 1;
	unsigned int tenths[10] = { 0 };

	for (uint64_t number = first; number < first + 10000; number++) {
		uint64_t asked_ns = start_ns;

		start_ns = schedule__next_start(asked_ns, interval_ns);
		assert_int_equal(start_ns / interval_ns, number);
		assert_int_equal(schedule__next_start(start_ns - 1, interval_ns), start_ns);
		tenths[start_ns % interval_ns * 10 / interval_ns]++;
	}
	for (size_t i = 0; i < ARRAY_SIZE(tenths); i++)
		assert_in_range(tenths[i], 850, 1150);
}

static void add_scaled(struct scaler *scaler, Wire__Kind kind, const struct stack *stack,
		       uint32_t stack_weight, uint64_t duration_ns)
{
	struct gpu_event item = {
		{ .kind = kind, .thread = launcher, .stack = stack, .duration_ns = duration_ns },
		.stack_weight = stack_weight,
	};

	assert_int_equal(scaler__add(scaler, &item, 1), 0);
}

static void kernels_with_stacks_stand_for_those_without(UNUSED void **state)
{
	struct scaler scaler = { 0 };
	double time_ns[2] = { 0 };

	add_scaled(&scaler, WIRE__KIND__KIND_KERNEL, stacks[0], 1, 10);
	add_scaled(&scaler, WIRE__KIND__KIND_KERNEL, stacks[1], 3, 30);
	add_scaled(&scaler, WIRE__KIND__KIND_KERNEL, NULL, 0, 160);
	scaler__release(&scaler, 10, collect, NULL);
	assert_int_equal(seen_count, 2);
	for (size_t i = 0; i < seen_count; i++)
		time_ns[seen[i].stack == stacks[1]] += seen[i].weight * (double)seen[i].duration_ns;
	assert_true(fabs(time_ns[0] - 200) < 1e-6);
	assert_true(fabs(time_ns[1] - 1800) < 1e-6);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(parts_join_in_any_order),
		TEST(a_graph_launch_joins_many_kernels),
		TEST(what_stays_unmatched_is_kept),
		TEST(correlations_stay_distinct_when_ids_wrap),
		TEST(a_reused_id_does_not_get_the_old_stack),
		TEST(each_interval_has_one_window_at_any_phase),
		TEST(kernels_with_stacks_stand_for_those_without),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
