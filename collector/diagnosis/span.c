#include "collector/diagnosis/span.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "collector/diagnosis/statistics.h"
#include "common/clock.h"
#include "common/macros.h"

#define GRID_SLOTS (HISTORY_SLOTS + 2) /* the history's depth may touch so many */
#define MIN_SLOTS 3
#define MIN_STEPS 5
#define MIN_STEPS_OF_A_SHORT_JOB 8
#define MIN_COLLECTIVES 20
#define COVERAGE_TOLERANCE 0.2
#define MIN_STEADY_SHARE 0.3
#define DEFAULT_SAMPLE_NS (50.0 * NS_PER_MS)

static double ratio(double part, double whole)
{
	return whole > 0 ? part / whole : NAN;
}

double cell__excused_ns(const struct cell *cell)
{
	return cell->digest.host_ns[ACTIVITY_CHECKPOINT] + cell->digest.host_ns[ACTIVITY_SETUP];
}

double cell__steady_ns(const struct cell *cell)
{
	return fmax(cell->digest.observed_ns - cell__excused_ns(cell), 0);
}

double cell__wait_ns(const struct cell *cell)
{
	double ns = cell->digest.host_ns[ACTIVITY_PEER_WAIT] +
		    cell->digest.host_ns[ACTIVITY_DEVICE_WAIT];

	return ns > 0 ? ns + cell->sums.queued_ns * fmin(cell->sums.sampled_idle_ns / ns, 1) : 0;
}

double cell__sample_ns(const struct cell *cell)
{
	return cell->sums.samples > 0 ? cell->sums.running_ns / cell->sums.samples
				      : DEFAULT_SAMPLE_NS;
}

double cell__share(const struct cell *cell, enum activity activity)
{
	return ratio(cell->digest.host_ns[activity], cell__steady_ns(cell));
}

double cell__wait_share(const struct cell *cell)
{
	return ratio(cell__wait_ns(cell), cell__steady_ns(cell));
}

double cell__gc_share(const struct cell *cell)
{
	return cell__share(cell, ACTIVITY_GC);
}

double cell__runnable_share(const struct cell *cell)
{
	return cell__share(cell, ACTIVITY_RUNNABLE);
}

double cell__throttled_share(const struct cell *cell)
{
	return cell->sums.periods > 0 ? cell->sums.throttled_periods / cell->sums.periods : 0;
}

double cell__utilization(const struct cell *cell)
{
	return ratio(cell->digest.utilization_percent, 100 * cell->digest.utilization_readings);
}

double cell__compute_share(const struct cell *cell)
{
	return ratio(cell->digest.compute_ns, cell->digest.timed_ns);
}

double cell__clock_mhz(const struct cell *cell)
{
	return ratio(cell->sums.clock_mhz, cell->sums.clock_readings);
}

double cell__uses_gpu(const struct cell *cell)
{
	return cell->digest.launches > 0 || cell->digest.host_ns[ACTIVITY_DEVICE_WAIT] > 0;
}

static int by_number(const void *left, const void *right)
{
	const struct rank *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(a->number, b->number) ?: strcmp(a->node, b->node);
}

static int has_number(const void *number, const void *rank)
{
	return COMPARE(*(const int32_t *)number, (*(const struct rank *const *)rank)->number);
}

size_t span__find(const struct span *span, int32_t number)
{
	const struct rank **found =
		bsearch(&number, span->ranks, span->rank_count, sizeof(struct rank *), has_number);

	return found ? (size_t)(found - span->ranks) : SIZE_MAX;
}

static struct cell *cell_at(const struct span *span, size_t rank, size_t slot)
{
	return &span->cells[rank * GRID_SLOTS + slot];
}

const struct cell *span__cell(const struct span *span, size_t rank, size_t slot)
{
	return cell_at(span, rank, slot);
}

static void fill_row(struct span *span, size_t rank, uint64_t slot_ns, uint64_t last_slot)
{
	vector__each(window, &span->ranks[rank]->windows) {
		uint64_t middle_ns = window->start_ns + (window->end_ns - window->start_ns) / 2;
		uint64_t back = last_slot - MIN(middle_ns / slot_ns, last_slot);
		struct cell *cell;

		if (back >= GRID_SLOTS)
			continue;
		cell = cell_at(span, rank, GRID_SLOTS - 1 - back);
		cell->windows = cell->windows ?: window;
		cell->window_count = (uint32_t)(window - cell->windows) + 1;
		digest__add(&cell->digest, &window->digest);
		window_sums__add(&cell->sums, &window->sums);
	}
}

static double covered_ns(const struct cell *cell)
{
	return cell->sums.covered_ns;
}

static double steps(const struct cell *cell)
{
	return cell->digest.steps;
}

static double step_ns(const struct cell *cell)
{
	return cell->digest.step_ns;
}

static double collectives(const struct cell *cell)
{
	return cell->digest.collectives;
}

static double column_median(const struct span *span, size_t column, cell_measure measure)
{
	size_t count = 0;

	for (size_t rank = 0; rank < span->rank_count; rank++)
		if (cell_at(span, rank, column)->usable)
			span->scratch[count++] = measure(cell_at(span, rank, column));
	return statistics__median(span->scratch, count);
}

/* Returns whether half of the ranks were watched in it while the job made progress. */
static bool describe_column(struct span *span, size_t column, struct slot *slot)
{
	size_t usable = 0;

	for (size_t rank = 0; rank < span->rank_count; rank++)
		cell_at(span, rank, column)->usable = covered_ns(cell_at(span, rank, column)) > 0;
	*slot = (struct slot){ .start_ns = UINT64_MAX,
			       .covered_ns = column_median(span, column, covered_ns) };
	for (size_t rank = 0; rank < span->rank_count; rank++) {
		struct cell *cell = cell_at(span, rank, column);

		cell->usable &= fabs(covered_ns(cell) / slot->covered_ns - 1) <= COVERAGE_TOLERANCE;
		if (!cell->usable || !cell->windows)
			continue;
		usable++;
		slot->start_ns = MIN(slot->start_ns, cell->windows[0].start_ns);
		slot->end_ns = MAX(slot->end_ns, cell->windows[cell->window_count - 1].end_ns);
	}
	if (2 * usable < span->rank_count || usable < MIN(span->rank_count, 2))
		return false;
	slot->steps = column_median(span, column, steps);
	slot->step_ns = column_median(span, column, step_ns);
	slot->collectives = column_median(span, column, collectives);
	slot->steady_ns = column_median(span, column, cell__steady_ns);
	return (slot->steps > 0 || slot->collectives > 0) && slot->steady_ns > 0;
}

/* Most of it went to a pause, such as an evaluation, that had not ended with it. */
static bool is_interrupted(const struct slot *slot, double most_collectives)
{
	return slot->step_ns < MIN_STEADY_SHARE * slot->steady_ns &&
	       slot->collectives <= MIN_STEADY_SHARE * most_collectives;
}

static void choose_slots(struct span *span, bool final)
{
	double least_ns = MIN_STEADY_SHARE * (double)history__slot_ns(span->history);
	struct slot slots[GRID_SLOTS];
	double most_collectives = 0;
	bool active[GRID_SLOTS], whole[GRID_SLOTS], is_short;
	size_t whole_count = 0, left = 0;

	for (size_t column = 0; column < GRID_SLOTS; column++) {
		active[column] = describe_column(span, column, &slots[column]);
		most_collectives = fmax(most_collectives, slots[column].collectives);
	}
	for (size_t column = 0; column < GRID_SLOTS; column++) {
		whole[column] = active[column] && slots[column].steady_ns >= least_ns &&
				(span->history->step_ns <= 0 ||
				 !is_interrupted(&slots[column], most_collectives));
		whole_count += whole[column];
	}
	is_short = final && !span->history->outgrown && whole_count <= MIN_SLOTS;
	span->min_slots = is_short ? 1 : MIN_SLOTS;
	for (size_t column = 0; column < GRID_SLOTS; column++) {
		active[column] &= is_short || whole[column];
		left += active[column];
	}
	for (size_t column = 0; column < GRID_SLOTS; column++) {
		if (!active[column] || left-- > HISTORY_SLOTS)
			continue;
		for (size_t rank = 0; rank < span->rank_count; rank++)
			*cell_at(span, rank, span->slot_count) = *cell_at(span, rank, column);
		span->slots[span->slot_count++] = slots[column];
	}
}

int span__init(struct span *span, const struct history *history, bool final)
{
	uint64_t slot_ns = history__slot_ns(history);
	size_t count = history->ranks.values.count;

	*span = (struct span){ .history = history };
	span->ranks = calloc(count + 1, sizeof(struct rank *));
	span->cells = calloc(count * GRID_SLOTS + 1, sizeof(*span->cells));
	span->scratch = calloc(count + 1, sizeof(*span->scratch));
	if (!span->ranks || !span->cells || !span->scratch)
		return -ENOMEM;
	/* A launcher on a node of its own has no rank, and is no peer of those that have. */
	table__each(struct rank, rank, &history->ranks)
		if (rank->node && rank->number >= 0)
			span->ranks[span->rank_count++] = rank;
	if (!span->rank_count)
		table__each(struct rank, rank, &history->ranks)
			if (rank->node)
				span->ranks[span->rank_count++] = rank;
	qsort(span->ranks, span->rank_count, sizeof(struct rank *), by_number);
	for (size_t rank = 0; rank < span->rank_count; rank++)
		fill_row(span, rank, slot_ns, (history->front_ns - 1) / slot_ns);
	choose_slots(span, final);
	return 0;
}

void span__clear(struct span *span)
{
	free(span->ranks);
	free(span->cells);
	free(span->scratch);
	*span = (struct span){ 0 };
}

struct cell span__sum(const struct span *span, size_t rank, size_t first_slot)
{
	struct cell sum = { 0 };

	for (size_t slot = first_slot; slot < span->slot_count; slot++) {
		const struct cell *cell = cell_at(span, rank, slot);

		if (!cell->usable)
			continue;
		sum.usable = true;
		digest__add(&sum.digest, &cell->digest);
		window_sums__add(&sum.sums, &cell->sums);
	}
	return sum;
}

bool span__suffices(const struct span *span, size_t first_slot)
{
	double step_count = 0, calls = 0;

	if (first_slot + span->min_slots > span->slot_count)
		return false;
	for (size_t slot = first_slot; slot < span->slot_count; slot++) {
		step_count += span->slots[slot].steps;
		calls += span->slots[slot].collectives;
	}
	/* Start-up makes many calls too, so a short job has to show steps. */
	if (span->min_slots < MIN_SLOTS)
		return !first_slot && step_count >= MIN_STEPS_OF_A_SHORT_JOB;
	return step_count > 0 ? step_count >= MIN_STEPS : calls >= MIN_COLLECTIVES;
}

double span__median(const struct span *span, size_t first_slot, size_t except, cell_measure measure)
{
	/* An odd stride meets every place on a node. */
	size_t count = 0, stride = span->rank_count / 128 | 1;

	for (size_t rank = 0; rank < span->rank_count; rank += stride) {
		struct cell sum = span__sum(span, rank, first_slot);
		double value = sum.usable && rank != except ? measure(&sum) : NAN;

		if (!isnan(value))
			span->scratch[count++] = value;
	}
	return statistics__median(span->scratch, count);
}
