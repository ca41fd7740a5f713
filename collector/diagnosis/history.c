#include "collector/diagnosis/history.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>

#include "collector/diagnosis/statistics.h"
#include "common/clock.h"
#include "common/macros.h"

#define DEFAULT_WINDOW_NS (10 * NS_PER_S)
#define MIN_WINDOW_NS (50 * NS_PER_MS)
#define MAX_WINDOW_NS (3600 * NS_PER_S)
#define MAX_SLOT_WINDOWS 6
#define EXIT_MEMORY_NS (120 * NS_PER_S)
#define STALE_WINDOWS 3
#define STALE_SLACK_NS (30 * NS_PER_S)
#define MAX_CODEBOOK_ENTRIES 500000
#define SHELL_SIGNAL_BASE 128
#define MAX_CALLS 32
#define MAX_POSITIONS 256

struct history *history__new(void)
{
	struct history *history = calloc(1, sizeof(*history));

	if (!history)
		return NULL;
	codebook__init(&history->book);
	history->ranks = TABLE(struct rank);
	history->window_ns = DEFAULT_WINDOW_NS;
	history->reader = window_reader__new(&history->book);
	if (history->reader)
		return history;
	free(history);
	return NULL;
}

static void forget_positions(struct rank *rank)
{
	vector__each(position, &rank->positions)
		vector__free(&position->calls);
	rank->positions.count = 0;
}

static void forget_process(struct rank *rank)
{
	forget_positions(rank);
	vector__each(window, &rank->windows)
		window__clear(window);
	vector__free(&rank->windows);
	vector__free(&rank->beats);
	vector__free(&rank->positions);
	*rank = (struct rank){ 0 };
}

void history__free(struct history *history)
{
	if (!history)
		return;
	table__each(struct rank, rank, &history->ranks)
		forget_process(rank);
	table__clear(&history->ranks);
	vector__free(&history->exits);
	window_reader__free(history->reader);
	codebook__clear(&history->book);
	free(history);
}

static int add_position(struct history *history, struct rank *rank, const Wire__Batch *batch,
			const Wire__Progress *progress)
{
	struct position position = { .gap = progress->gap };
	size_t first = progress->n_calls > MAX_CALLS ? progress->n_calls - MAX_CALLS : 0;

	if (!progress->n_calls)
		return 0;
	position.communicator =
		codebook__communicator(&history->book, batch->strings[progress->detail]);
	position.calls.capacity = progress->n_calls - first;
	position.calls.items = calloc(position.calls.capacity, sizeof(struct call));
	for (size_t i = first; position.calls.items && i < progress->n_calls; i++) {
		const Wire__Call *call = progress->calls[i];
		const char *operation =
			codebook__text(&history->book, batch->strings[call->operation]);

		if (!operation)
			break;
		position.calls.items[position.calls.count++] =
			(struct call){ MAX(call->sequence, -1), MIN(call->time_ns, batch->end_ns),
				       call->bytes, operation };
		rank->progress_ns = MAX(rank->progress_ns, MIN(call->time_ns, batch->end_ns));
		history->pairwise |= collective__is_pairwise(operation);
	}
	if (position.communicator && position.calls.count == position.calls.capacity &&
	    !vector__push(&rank->positions, position))
		return 0;
	vector__free(&position.calls);
	return -ENOMEM;
}

enum gravity rank_exit__gravity(const struct rank_exit *exit)
{
	uint32_t signal = exit->killed ? exit->code : exit->code - SHELL_SIGNAL_BASE;

	if (signal == SIGTERM || signal == SIGINT || signal == SIGHUP)
		return GRAVITY_ASKED;
	return exit->killed ? GRAVITY_CRASHED : exit->code ? GRAVITY_FAILED : GRAVITY_CLEAN;
}

static int add_exit(struct history *history, const struct rank *rank, const Wire__Vitals *vitals)
{
	struct rank_exit exit = { .rank = rank->number,
				  .node = rank->node,
				  .time_ns = MIN(vitals->ended_ns ?: UINT64_MAX, rank->heard_ns),
				  .progress_ns = rank->progress_ns,
				  .killed = vitals->life == WIRE__LIFE__LIFE_KILLED,
				  .code = vitals->exit_code };

	return vector__push(&history->exits, exit);
}

static int take_vitals(struct history *history, struct rank *rank,
		       const struct window_source *source)
{
	const Wire__Vitals *vitals = source->vitals;
	bool had_exited = rank__has_exited(rank);
	int err = 0;

	rank->has_vitals = true;
	rank->life = vitals->life;
	if (vitals->throttling) {
		rank->cgroup = codebook__text(&history->book,
					      source->batch->strings[vitals->throttling->cgroup]);
		rank->limit_cpus = vitals->throttling->limit_cpus;
	}
	forget_positions(rank);
	for (size_t i = 0; i < MIN(vitals->n_progress, MAX_POSITIONS) && !err; i++)
		err = add_position(history, rank, source->batch, vitals->progress[i]);
	if (!err && !had_exited && rank__has_exited(rank))
		err = add_exit(history, rank, vitals);
	return err;
}

static bool is_pacer(struct history *history, const char *node)
{
	for (int i = 0; i < HISTORY_PACER_NODES; i++) {
		if (!history->pacers[i])
			history->pacers[i] = node;
		if (history->pacers[i] == node)
			return true;
	}
	return false;
}

static int add_beat(struct rank *rank, const struct window *window)
{
	const struct digest *digest = &window->digest;
	size_t at = rank->beats.count;
	struct beat *beat;

	while (at > 0 && rank->beats.items[at - 1].start_ns > window->start_ns)
		at--;
	if (!at || rank->beats.items[at - 1].start_ns != window->start_ns) {
		if (vector__push(&rank->beats, (struct beat){ 0 }))
			return -ENOMEM;
		beat = &rank->beats.items[at++];
		memmove(beat + 1, beat, (rank->beats.count - at) * sizeof(*beat));
		*beat = (struct beat){ .start_ns = window->start_ns, .end_ns = window->end_ns };
	}
	beat = &rank->beats.items[at - 1];
	beat->steps += digest->steps;
	beat->step_ns += digest->step_ns;
	beat->collectives += digest->collectives;
	beat->excused_ns += digest->host_ns[ACTIVITY_CHECKPOINT] + digest->host_ns[ACTIVITY_SETUP];
	return 0;
}

static int keep_window(struct rank *rank, struct window *window)
{
	size_t at = rank->windows.count;
	struct window *place;

	while (at > 0 && rank->windows.items[at - 1].start_ns > window->start_ns)
		at--;
	/* The rest of a window that was split. */
	if (at && rank->windows.items[at - 1].start_ns == window->start_ns)
		window->sums.covered_ns = window->digest.observed_ns = 0;
	if (vector__push(&rank->windows, *window))
		return -ENOMEM;
	place = &rank->windows.items[at];
	memmove(place + 1, place, (rank->windows.count - 1 - at) * sizeof(*place));
	*place = *window;
	*window = (struct window){ 0 };
	return 0;
}

/* What came before a rank's real process, such as a script's first commands, did not die. */
static void take_over(struct history *history, struct rank *rank, const char *node,
		      const struct window_source *source)
{
	size_t kept = 0;

	if (rank__has_exited(rank) && !rank->progress_ns) {
		vector__each(exit, &history->exits)
			if (exit->rank != source->rank || exit->progress_ns)
				history->exits.items[kept++] = *exit;
		history->exits.count = kept;
	}
	forget_process(rank);
	rank->number = source->rank;
	rank->node = node;
	rank->process_start_ns = source->process->start_ns;
}

static int add_window(struct history *history, const struct window_source *source,
		      struct window *window)
{
	const char *node = codebook__text(&history->book, source->batch->node);
	uint64_t key[] = { (uint64_t)source->rank, source->rank < 0 ? (uintptr_t)node : 0 };
	struct rank *rank = node ? table__get(&history->ranks, key, sizeof(key)) : NULL;
	uint64_t started_ns = source->process->start_ns;
	int err = 0;

	if (!rank)
		return -ENOMEM;
	/* Two runs of an agent may differ a little on when one process started. */
	if (rank->node != node ||
	    MAX(started_ns, rank->process_start_ns) - MIN(started_ns, rank->process_start_ns) >
		    50 * NS_PER_MS) {
		if (rank->node && window->end_ns < rank->heard_ns)
			return 0;
		take_over(history, rank, node, source);
	}
	history->world_size = MAX(history->world_size, source->process->world_size);
	history->front_ns = MAX(history->front_ns, window->end_ns);
	rank->steps += window->digest.steps;
	if (window->digest.steps > 0 || window->digest.collectives > 0) {
		rank->active_windows++;
		rank->progress_ns = MAX(rank->progress_ns, window->start_ns);
	}
	if (window->end_ns >= rank->heard_ns) {
		rank->heard_ns = window->end_ns;
		err = source->vitals ? take_vitals(history, rank, source) : 0;
	}
	if (!err && is_pacer(history, node))
		err = add_beat(rank, window);
	return err ?: keep_window(rank, window);
}

/* Whole windows begin and end on multiples of their length; an agent's first and last do not. */
static void learn_window(struct history *history, const Wire__Batch *batch)
{
	uint64_t length_ns = batch->end_ns - batch->start_ns;

	if (length_ns < MIN_WINDOW_NS || length_ns > MAX_WINDOW_NS || batch->end_ns % length_ns)
		return;
	if (!history->window_known || length_ns < history->window_ns)
		history->window_ns = length_ns;
	history->window_known = true;
}

struct addition {
	struct history *history;
	struct digest_stream *rows;
};

static int share_window(const struct window_source *source, struct window *window, void *context)
{
	const struct addition *addition = context;
	int err = addition->rows ? digest_stream__add(source, window, addition->rows) : 0;

	return err ?: add_window(addition->history, source, window);
}

int history__add(struct history *history, const Wire__Batch *batch, struct digest_stream *rows)
{
	learn_window(history, batch);
	return window_reader__read(history->reader, batch, share_window,
				   &(struct addition){ history, rows });
}

static void trim(struct history *history, struct rank *rank, uint64_t depth_ns)
{
	size_t old = 0;

	for (; old < rank->windows.count &&
	       history->front_ns - rank->windows.items[old].end_ns >= depth_ns;
	     old++) {
		const struct digest *digest = &rank->windows.items[old].digest;

		history->outgrown |= digest->steps > 0;
		window__clear(&rank->windows.items[old]);
	}
	if (old) {
		rank->windows.count -= old;
		memmove(rank->windows.items, rank->windows.items + old,
			rank->windows.count * sizeof(struct window));
	}
	if (rank->beats.count > HISTORY_BEATS) {
		memmove(rank->beats.items, rank->beats.items + rank->beats.count - HISTORY_BEATS,
			HISTORY_BEATS * sizeof(struct beat));
		rank->beats.count = HISTORY_BEATS;
	}
}

static void learn_step(struct history *history)
{
	double lengths[HISTORY_BEATS];
	size_t most = 0;

	table__each(struct rank, rank, &history->ranks) {
		size_t count = 0;

		for (size_t at = rank->beats.count; at > 0 && count < HISTORY_BEATS; at--) {
			const struct beat *beat = &rank->beats.items[at - 1];

			if (beat->steps > 0)
				lengths[count++] = beat->step_ns / beat->steps;
		}
		if (count > most) {
			most = count;
			history->step_ns = statistics__median(lengths, count);
		}
	}
}

void history__settle(struct history *history)
{
	uint64_t depth_ns;
	size_t kept = 0;

	learn_step(history);
	depth_ns = history__depth_ns(history);
	table__each(struct rank, rank, &history->ranks)
		trim(history, rank, depth_ns);
	vector__each(exit, &history->exits)
		if (history->front_ns - exit->time_ns < MAX(EXIT_MEMORY_NS, depth_ns))
			history->exits.items[kept++] = *exit;
	history->exits.count = kept;
}

uint64_t history__slot_ns(const struct history *history)
{
	double windows = ceil(history->step_ns / (double)history->window_ns);

	return history->window_ns * (uint64_t)fmin(fmax(windows, 1), MAX_SLOT_WINDOWS);
}

/* One more window than is compared, for the latest may have come from only some nodes. */
uint64_t history__depth_ns(const struct history *history)
{
	return HISTORY_SLOTS * history__slot_ns(history) + history->window_ns;
}

bool history__is_silent(const struct history *history, const struct rank *rank)
{
	uint64_t patience_ns = MAX(history->window_ns * 3 / 2, 5 * NS_PER_S);

	return !rank__has_exited(rank) && (rank->life == WIRE__LIFE__LIFE_UNWATCHED ||
					   history->front_ns - rank->heard_ns > patience_ns);
}

bool history__is_stale(const struct history *history, uint64_t now_ns)
{
	return history->front_ns && now_ns > history->front_ns &&
	       now_ns - history->front_ns > STALE_WINDOWS * history->window_ns + STALE_SLACK_NS;
}

bool history__is_full(const struct history *history)
{
	return codebook__size(&history->book) > MAX_CODEBOOK_ENTRIES;
}
