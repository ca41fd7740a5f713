#include "collector/diagnosis/contrast.h"

#include <errno.h>
#include <math.h>

#include "common/macros.h"

#define MIN_SHARP_SHARE 0.03
#define SAMPLING_DEVIATIONS 7
#define PEER_DEVIATIONS 5
#define SHARP_RATIO 1.6
#define SHARP_RATIO_AMONG_FEW 2.5 /* too few peers to know their spread */
#define FEW_PEERS 4
#define NOTABLE_RATIO 1.25
/* A callee is named in place of its caller if it holds this much of the difference. */
#define CALLEE_SHARE 0.7

/* A share of the rank's time and of its peers'. */
struct tally {
	double own, own_by_slot[HISTORY_SLOTS];
	double peer_sum, peer_squares;
};

/* A line or a whole function that the rank was in, with all that it called. */
struct place {
	struct tally tally;
	uint32_t line; /* for a function, one of its lines */
	bool is_function;
	uint32_t depth;
	double visited; /* by the peer that is being added */
	uint32_t visit; /* the last site that met it, so that recursion counts once */
};

struct survey {
	const struct comparison *comparison;
	const struct codebook *book;
	enum activity activity;
	uint32_t *index; /* a place's position plus one: lines first, then functions */
	VECTOR(struct place) places;
	uint32_t visit;
};

void comparison__init(struct comparison *comparison, const struct span *span, size_t rank,
		      size_t first_slot, const bool *suspects)
{
	size_t stride = span->rank_count / CONTRAST_MAX_PEERS | 1;

	*comparison = (struct comparison){ .span = span, .rank = rank, .first_slot = first_slot };
	for (size_t offset = 0; offset < stride; offset++) {
		for (size_t peer = offset; peer < span->rank_count; peer += stride) {
			struct cell sum;

			if (comparison->peer_count == CONTRAST_MAX_PEERS)
				return;
			if (peer == rank ||
			    (suspects[peer] && span->ranks[peer]->node == span->ranks[rank]->node))
				continue;
			sum = span__sum(span, peer, first_slot);
			if (cell__steady_ns(&sum) > 0)
				comparison->peers[comparison->peer_count++] = peer;
		}
	}
}

static void add_peer(struct tally *tally, double share)
{
	tally->peer_sum += share;
	tally->peer_squares += share * share;
}

/* `sample` is the share that one CPU sample stands for. */
static struct contrast weigh(const struct comparison *comparison, const struct tally *tally,
			     double sample)
{
	const struct span *span = comparison->span;
	double peers = fmax((double)comparison->peer_count, 1), mean = tally->peer_sum / peers;
	double spread = sqrt(fmax(tally->peer_squares / peers - mean * mean, 0));
	double excess = tally->own - mean;
	size_t slots = 0;

	for (size_t slot = comparison->first_slot; slot < span->slot_count; slot++)
		slots += tally->own_by_slot[slot] - mean >= fmax(excess / 5, MIN_SHARP_SHARE / 2);
	return (struct contrast){
		.own = tally->own,
		.peers = mean,
		.sharp = comparison->peer_count && slots >= span->min_slots &&
			 excess >= MIN_SHARP_SHARE && excess >= PEER_DEVIATIONS * spread &&
			 excess >= SAMPLING_DEVIATIONS * sqrt(sample * fmax(mean, 2 * sample)) &&
			 tally->own >=
				 mean * (peers < FEW_PEERS ? SHARP_RATIO_AMONG_FEW : SHARP_RATIO),
	};
}

static double sample_share(const struct cell *sum)
{
	return cell__sample_ns(sum) / cell__steady_ns(sum);
}

struct contrast comparison__of_share(const struct comparison *comparison, cell_measure share)
{
	const struct span *span = comparison->span;
	struct cell own = span__sum(span, comparison->rank, comparison->first_slot);
	struct tally tally = { .own = share(&own) };

	for (size_t slot = comparison->first_slot; slot < span->slot_count; slot++)
		if (span__cell(span, comparison->rank, slot)->usable)
			tally.own_by_slot[slot] = share(span__cell(span, comparison->rank, slot));
	for (size_t i = 0; i < comparison->peer_count; i++) {
		struct cell peer = span__sum(span, comparison->peers[i], comparison->first_slot);

		add_peer(&tally, share(&peer));
	}
	return weigh(comparison, &tally, sample_share(&own));
}

/* A site's time, on its way to the places on its path. `slot` is SIZE_MAX for a peer's. */
struct portion {
	size_t slot;
	double of_span, of_slot;
};

static int visit_place(struct survey *survey, size_t key, struct place blank,
		       const struct portion *portion)
{
	struct place *place;

	if (!survey->index[key]) {
		if (portion->slot == SIZE_MAX)
			return 0;
		if (vector__push(&survey->places, blank))
			return -ENOMEM;
		survey->index[key] = (uint32_t)survey->places.count;
	}
	place = &survey->places.items[survey->index[key] - 1];
	if (place->visit == survey->visit)
		return 0;
	place->visit = survey->visit;
	if (portion->slot == SIZE_MAX) {
		place->visited += portion->of_span;
	} else {
		place->depth = MAX(place->depth, blank.depth);
		place->tally.own += portion->of_span;
		place->tally.own_by_slot[portion->slot] += portion->of_slot;
	}
	return 0;
}

static int visit_path(struct survey *survey, const struct code_path *path,
		      const struct portion *portion)
{
	size_t line_count = survey->book->lines.values.count;
	int err = 0;

	survey->visit++;
	for (uint32_t depth = 0; depth < path->depth && !err; depth++) {
		struct place blank = { .line = path->lines[depth], .depth = depth };

		err = visit_place(survey, blank.line, blank, portion);
		blank.is_function = true;
		err = err
			      ?: visit_place(
					 survey,
					 line_count +
						 codebook__line(survey->book, blank.line)->function,
					 blank, portion);
	}
	return err;
}

static int visit_cell(struct survey *survey, const struct cell *cell, size_t slot, double span_ns)
{
	double slot_ns = cell__steady_ns(cell);
	int err = 0;

	for (uint32_t i = 0; cell->usable && slot_ns > 0 && i < cell->window_count; i++) {
		vector__each(site, &cell->windows[i].sites) {
			const struct code_path *path = codebook__path(survey->book, site->path);
			struct portion portion = { slot, site->ns / span_ns, site->ns / slot_ns };

			if (!err && path->activity == survey->activity)
				err = visit_path(survey, path, &portion);
		}
	}
	return err;
}

static int visit_rank(struct survey *survey, size_t rank)
{
	const struct comparison *comparison = survey->comparison;
	struct cell sum = span__sum(comparison->span, rank, comparison->first_slot);
	bool is_peer = rank != comparison->rank;
	int err = 0;

	for (size_t slot = comparison->first_slot; slot < comparison->span->slot_count && !err;
	     slot++)
		err = visit_cell(survey, span__cell(comparison->span, rank, slot),
				 is_peer ? SIZE_MAX : slot, cell__steady_ns(&sum));
	vector__each(place, &survey->places) {
		add_peer(&place->tally, place->visited);
		place->visited = 0;
	}
	return err;
}

/* The function's line that differs most. */
static const struct code_line *line_of(const struct survey *survey, const struct place *function)
{
	const struct code_line *best = codebook__line(survey->book, function->line);
	double most = 0;

	vector__each(place, &survey->places) {
		const struct code_line *line = codebook__line(survey->book, place->line);
		struct contrast contrast = weigh(survey->comparison, &place->tally, 1);

		if (!place->is_function && line->function == best->function &&
		    contrast.own - contrast.peers > most) {
			most = contrast.own - contrast.peers;
			best = line;
		}
	}
	return best;
}

static bool is_own_code(const struct survey *survey, const struct place *place)
{
	const struct code_line *line = codebook__line(survey->book, place->line);

	return !codebook__function(survey->book, line->function)->installed;
}

static bool is_better_to_name(const struct survey *survey, const struct place *a,
			      const struct place *b)
{
	return (COMPARE(is_own_code(survey, a), is_own_code(survey, b))
			?: COMPARE(a->depth, b->depth) ?: COMPARE(a->is_function, b->is_function)) >
	       0;
}

/* Among the sharp places, or else the notable ones: the innermost that holds most of the excess. */
static struct contrast choose(const struct survey *survey, double sample, bool sharp)
{
	const struct place *best = NULL;
	struct contrast chosen = { 0 };
	double most = 0;

	for (int pass = 0; pass < 2; pass++) {
		vector__each(place, &survey->places) {
			struct contrast contrast = weigh(survey->comparison, &place->tally, sample);
			double excess = contrast.own - contrast.peers;

			if (sharp ? !contrast.sharp : contrast.own < NOTABLE_RATIO * contrast.peers)
				continue;
			most = fmax(most, excess);
			if (pass && excess >= CALLEE_SHARE * most &&
			    (!best || is_better_to_name(survey, place, best))) {
				best = place;
				chosen = contrast;
			}
		}
	}
	if (best)
		chosen.line = best->is_function ? line_of(survey, best)
						: codebook__line(survey->book, best->line);
	return chosen;
}

int comparison__of_code(const struct comparison *comparison, enum activity activity,
			struct contrast *out)
{
	const struct codebook *book = &comparison->span->history->book;
	struct survey survey = { .comparison = comparison, .book = book, .activity = activity };
	struct cell own = span__sum(comparison->span, comparison->rank, comparison->first_slot);
	int err;

	survey.index = calloc(book->lines.values.count + book->functions.values.count + 1,
			      sizeof(*survey.index));
	err = survey.index ? visit_rank(&survey, comparison->rank) : -ENOMEM;
	for (size_t i = 0; i < comparison->peer_count && !err; i++)
		err = visit_rank(&survey, comparison->peers[i]);
	*out = choose(&survey, sample_share(&own), true);
	if (!out->line)
		*out = choose(&survey, sample_share(&own), false);
	free(survey.index);
	vector__free(&survey.places);
	return err;
}
