#include "collector/diagnosis/standstill.h"

#include <errno.h>
#include <math.h>

#include "common/clock.h"

#define HANG_STEPS 3
/* For a job that starts up, or has a rank at work. It is PyTorch's timeout for NCCL. */
#define LONG_PATIENCE_NS (600.0 * NS_PER_S)
#define SETTLED_STEPS 3
#define SETTLED_WINDOWS 4
#define SETTLED_SEQUENCE 200
/* A loop that never ends stays in a few functions; work moves through many. */
#define FUNCTIONS_OF_WORK 8
#define NOTABLE_SHARE 0.3

static struct cell latest_cell(const struct rank *rank)
{
	struct cell cell = { 0 };

	vector__each(window, &rank->windows) {
		if (window->end_ns != rank->heard_ns)
			continue;
		cell.windows = cell.windows ?: window;
		cell.window_count = (uint32_t)(window - cell.windows) + 1;
		digest__add(&cell.digest, &window->digest);
		window_sums__add(&cell.sums, &window->sums);
	}
	return cell;
}

const struct site *rank__main_site(const struct rank *rank)
{
	struct cell cell = latest_cell(rank);
	const struct site *longest = NULL;

	for (uint32_t i = 0; i < cell.window_count; i++)
		vector__each(site, &cell.windows[i].sites)
			if (!longest || site->ns > longest->ns)
				longest = site;
	return longest;
}

static bool moves_through_many_functions(const struct codebook *book, const struct cell *cell)
{
	uint32_t seen[FUNCTIONS_OF_WORK];
	size_t count = 0;

	for (uint32_t i = 0; i < cell->window_count; i++) {
		vector__each(site, &cell->windows[i].sites) {
			const struct code_path *path = codebook__path(book, site->path);
			size_t at = 0;

			if (!path->depth || path->activity != ACTIVITY_WORK)
				continue;
			seen[count] = codebook__line(book, path->lines[path->depth - 1])->function;
			while (seen[at] != seen[count])
				at++;
			if (at == count && ++count == FUNCTIONS_OF_WORK)
				return true;
		}
	}
	return false;
}

static enum posture posture_of(const struct history *history, const struct rank *rank)
{
	struct cell cell = latest_cell(rank);
	const double *host_ns = cell.digest.host_ns;
	double notable_ns = NOTABLE_SHARE * cell.digest.observed_ns;

	if (rank__has_exited(rank))
		return POSTURE_EXITED;
	if (history__is_silent(history, rank) || !rank->has_vitals)
		return POSTURE_SILENT;
	if (rank->life == WIRE__LIFE__LIFE_STOPPED)
		return POSTURE_STOPPED;
	if (cell.digest.launches > 0 || cell__excused_ns(&cell) > notable_ns ||
	    cell.sums.writing_ns > notable_ns)
		return POSTURE_WORKING;
	if (host_ns[ACTIVITY_PEER_WAIT] + host_ns[ACTIVITY_DEVICE_WAIT] + cell.sums.queued_ns >
	    cell.digest.observed_ns / 2)
		return POSTURE_WAITING;
	if (moves_through_many_functions(&history->book, &cell))
		return POSTURE_WORKING;
	/* Without the off-CPU profile, a rank that sleeps after a call is taken to wait for it. */
	if (cell.sums.sleeps <= 0 && cell.sums.running_ns < notable_ns && rank->positions.count)
		return POSTURE_WAITING;
	return POSTURE_STUCK;
}

static bool has_settled(const struct rank *rank)
{
	vector__each(position, &rank->positions)
		if (position->calls.items[position->calls.count - 1].sequence >= SETTLED_SEQUENCE)
			return true;
	return rank->steps >= SETTLED_STEPS || rank->active_windows >= SETTLED_WINDOWS;
}

/* With no steps to go by, the longest silence that the job has come out of says what is normal. */
static double longest_lull_ns(const struct span *span)
{
	uint64_t longest_ns = 0;

	for (size_t i = 0; i < span->rank_count; i++) {
		uint64_t active_ns = 0;

		vector__each(beat, &span->ranks[i]->beats) {
			if (beat->collectives <= 0)
				continue;
			if (active_ns && beat->start_ns > active_ns)
				longest_ns = MAX(longest_ns, beat->end_ns - active_ns);
			active_ns = beat->end_ns;
		}
	}
	return (double)longest_ns;
}

/* Each rank's time is by its own clock, and only as far as its agent has reported. */
static bool measure(struct standstill *standstill, const struct span *span)
{
	bool settled = false;

	standstill->length_ns = INFINITY;
	for (size_t i = 0; i < span->rank_count; i++) {
		const struct rank *rank = span->ranks[i];
		enum posture posture = posture_of(span->history, rank);
		uint64_t since_ns = rank->progress_ns ?: rank->process_start_ns;

		standstill->postures[i] = posture;
		standstill->counts[posture]++;
		if (posture == POSTURE_SILENT || posture == POSTURE_EXITED)
			continue;
		settled |= has_settled(rank);
		standstill->start_ns = MAX(standstill->start_ns, since_ns);
		standstill->length_ns =
			fmin(standstill->length_ns,
			     (double)(rank->heard_ns - MIN(since_ns, rank->heard_ns)));
	}
	return settled;
}

/* Ranks that outlive a cancellation wait in vain until their launcher loses patience. */
static bool is_winding_down(const struct standstill *standstill, const struct span *span)
{
	size_t asked = 0, clean = 0, exited = standstill->counts[POSTURE_EXITED];

	vector__each(exit, &span->history->exits) {
		asked += rank_exit__gravity(exit) == GRAVITY_ASKED;
		clean += rank_exit__gravity(exit) == GRAVITY_CLEAN;
	}
	if (2 * exited > span->rank_count)
		return clean < span->history->exits.count;
	return exited && 2 * asked >= span->rank_count;
}

int standstill__init(struct standstill *standstill, struct inquiry *inquiry)
{
	const struct history *history = inquiry->history;
	const size_t *counts = standstill->counts;
	double patience_ns = fmax((double)inquiry->hang_after_ns, 1.2 * (double)history->window_ns);
	bool settled;

	*standstill = (struct standstill){ 0 };
	standstill->postures = calloc(inquiry->span->rank_count + 1, sizeof(enum posture));
	if (!standstill->postures)
		return -ENOMEM;
	settled = measure(standstill, inquiry->span);
	if (!isfinite(standstill->length_ns) || standstill->length_ns < patience_ns)
		return 0;
	patience_ns = history->step_ns > 0 ? HANG_STEPS * history->step_ns
					   : 2 * longest_lull_ns(inquiry->span);
	if (standstill->length_ns < patience_ns)
		return 0;
	if (is_winding_down(standstill, inquiry->span)) {
		inquiry->doubt = "Most ranks have been stopped, and the job is ending.";
		return 0;
	}
	/* Ranks that all do something else, or nothing, wait for no one. */
	standstill->is_hang =
		counts[POSTURE_WAITING] && (standstill->length_ns >= LONG_PATIENCE_NS ||
					    (settled && !counts[POSTURE_WORKING]));
	if (!settled)
		inquiry->doubt = "The job has not settled into steps yet.";
	else if (counts[POSTURE_WORKING])
		inquiry->doubt =
			"Steps have paused while some ranks work, as for a checkpoint or an "
			"evaluation.";
	else
		inquiry->doubt =
			"The job makes no steps, but no rank waits for another or for a GPU.";
	return 0;
}

void standstill__clear(struct standstill *standstill)
{
	free(standstill->postures);
	standstill->postures = NULL;
}
