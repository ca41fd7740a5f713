/* review.c - replays a range of a job, looking at it after each window, and merges the findings. */
#include <errno.h>

#include "collector/diagnosis/examination.h"

#define MAX_FINDINGS 100
/* A look's finding replaces the earlier wording unless the fault has faded to this much. */
#define FADED 0.8

struct review {
	struct history *history;
	uint64_t looked_ns; /* the front at the last look */
	struct diagnosis *diagnosis;
	const struct review_reader *reader;
	struct digest_stream rows;
};

static int merge(struct diagnosis *diagnosis, struct finding *finding)
{
	vector__each(known, &diagnosis->findings) {
		uint64_t start_ns = MIN(known->start_ns, finding->start_ns);
		uint64_t end_ns = MAX(known->end_ns, finding->end_ns);

		if (!finding__is_like(known, finding))
			continue;
		if (finding->cost_percent >= FADED * known->cost_percent &&
		    (finding->cause != CAUSE_UNKNOWN || known->cause == CAUSE_UNKNOWN)) {
			struct finding replaced = *known;

			*known = *finding;
			*finding = replaced;
		}
		known->start_ns = start_ns;
		known->end_ns = end_ns;
		return 0;
	}
	if (diagnosis->findings.count == MAX_FINDINGS)
		return 0;
	if (vector__push(&diagnosis->findings, *finding))
		return -ENOMEM;
	*finding = (struct finding){ 0 };
	return 0;
}

static int look(struct review *review, bool final)
{
	struct diagnosis *all = review->diagnosis, now;
	int err = history__examine(review->history, (struct diagnosis_options){ 0 }, final, &now);

	vector__each(finding, &now.findings)
		err = err ?: merge(all, finding);
	if (all->verdict.state != VERDICT_HEALTHY || now.verdict.state == VERDICT_HEALTHY)
		all->verdict = now.verdict;
	all->ended = now.ended;
	review->looked_ns = review->history->front_ns;
	diagnosis__clear(&now);
	return err;
}

static int add_message(const Wire__Batch *batch, void *context)
{
	struct review *review = context;
	struct history *history = review->history;
	/* The same job may have been run again under its name. */
	bool resumed = history__is_stale(history, batch->start_ns);
	const struct review_reader *reader = review->reader;
	int err = reader ? reader->visit_batch(batch, reader->context) : 0;

	if (!err && history->front_ns > review->looked_ns && batch->start_ns >= history->front_ns) {
		resumed |= history__has_ended(history, false);
		err = look(review, resumed);
	}
	if (!err && (resumed || history__is_full(history))) {
		history__free(history);
		review->history = history__new();
	}
	if (err || !review->history)
		return err ?: -ENOMEM;
	return history__add(review->history, batch, reader ? &review->rows : NULL);
}

static bool overlap(const struct finding *a, const struct finding *b)
{
	return a->start_ns < b->end_ns && b->start_ns < a->end_ns;
}

static bool is_within(const struct finding *a, const struct finding *b)
{
	size_t at = 0;

	vector__each(rank, &b->ranks)
		at += at < a->ranks.count && a->ranks.items[at] == *rank;
	return at == a->ranks.count && b->ranks.count > at;
}

/* An early look may see only the slowdown, or only some of the ranks, that a later one explains. */
static bool is_superseded(const struct diagnosis *diagnosis, const struct finding *finding)
{
	bool is_unexplained =
		finding->kind == FINDING_JOB_SLOWDOWN && finding->cause == CAUSE_UNKNOWN;

	vector__each(other, &diagnosis->findings) {
		if (other->kind != FINDING_STRAGGLER || !overlap(finding, other))
			continue;
		if (is_unexplained
			    ? other->cost_percent >= finding->cost_percent / 2
			    : finding->kind == other->kind && finding->cause == other->cause &&
				      is_within(finding, other))
			return true;
	}
	return false;
}

static void drop_superseded(struct diagnosis *diagnosis)
{
	for (size_t at = diagnosis->findings.count; at > 0; at--) {
		struct finding *finding = &diagnosis->findings.items[at - 1];

		if (is_superseded(diagnosis, finding)) {
			finding__clear(finding);
			*finding = diagnosis->findings.items[--diagnosis->findings.count];
		}
	}
}

int diagnosis__review(struct store *store, const struct store_selection *selection, uint64_t now_ns,
		      const struct review_reader *reader, struct diagnosis *out)
{
	const struct store_selection windows = { .job = selection->job,
						 .from_ns = selection->from_ns,
						 .to_ns = selection->to_ns };
	struct review review = { .history = history__new(), .diagnosis = out, .reader = reader };
	int err;

	*out = (struct diagnosis){ 0 };
	if (reader)
		review.rows = (struct digest_stream){ TABLE(uint64_t), reader->visit_row,
						      reader->context };
	err = review.history ? store__each_batch(store, &windows, add_message, &review) : -ENOMEM;
	if (!err)
		err = look(&review, history__has_ended(review.history, true) ||
					    history__is_stale(review.history, now_ns));
	history__free(review.history);
	table__clear(&review.rows.latest);
	if (err) {
		diagnosis__clear(out);
		return err;
	}
	drop_superseded(out);
	diagnosis__conclude(out);
	return 0;
}
