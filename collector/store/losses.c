/* losses.c - reads what is known to be missing from the store. */
#include <errno.h>

#include "collector/store/sql.h"
#include "common/macros.h"

/*
 * The agents that contribute to a selection, and the time during which each does. ?1 is the job,
 * ?2 the capture, and ?3 and ?4 the range. Chunks overtake profiles, which are on another topic, so
 * no gap concerns a part of a capture that is `whole`.
 */
#define THE_JOB "(SELECT id FROM jobs WHERE name = ?1)"
#define WITH_SPANS                                                                                 \
	"WITH spans AS (SELECT run, greatest(start_ns, ?3) AS from_ns,"                            \
	"  least(end_ns, ?4) AS to_ns, FALSE AS whole FROM job_runs WHERE ?2 IS NULL AND job "     \
	"= " THE_JOB " AND end_ns >= ?3 AND start_ns <= ?4"                                        \
	" UNION ALL SELECT run, start_ns, end_ns, chunks = expected FROM capture_parts"            \
	"  WHERE job = " THE_JOB " AND capture = ?2) "

static const char counters_sql[] = WITH_SPANS
	"SELECT name, sum(CAST(count AS REAL)), max(unknown), job = 0 FROM spans CROSS JOIN losses"
	" WHERE job IN (0, " THE_JOB ") AND losses.run = spans.run"
	" AND end_ns >= CASE WHEN ?2 IS NULL THEN ?3 ELSE 0 END" /* only to use the index */
	" AND CASE WHEN job = 0 THEN ?2 IS NULL AND end_ns > from_ns AND start_ns < to_ns"
	"  WHEN ?2 IS NULL THEN capture IS NULL AND end_ns > ?3 AND start_ns < ?4"
	"  ELSE capture = ?2 END"
	" GROUP BY name, job = 0 ORDER BY name, job = 0";

static const char gaps_sql[] = WITH_SPANS
	"SELECT node, previous + 1, first - 1 FROM ("
	"  SELECT spans.*, first, first_ns, coalesce(lag(last) OVER by_run, 0) AS previous,"
	"   coalesce(lag(last_ns) OVER by_run, 0) AS previous_ns FROM spans JOIN received"
	"  USING (run) WINDOW by_run AS (PARTITION BY run ORDER BY first))"
	" AS ranges JOIN runs ON runs.id = run"
	" WHERE first > previous + 1 AND previous_ns <= to_ns AND first_ns >= from_ns"
	" AND NOT whole ORDER BY node, run, first";

static int take_counter(struct sql_row *row, void *context)
{
	struct store_losses *losses = context;
	struct store_loss loss = {
		.name = sql__copy_text(row, 0),
		.count = sql__unsigned(row, 1),
		.unknown = sql__signed(row, 2),
		.node_wide = sql__signed(row, 3),
	};

	if (loss.name && !vector__push(&losses->counters, loss))
		return 0;
	free(loss.name);
	return -ENOMEM;
}

static int take_gap(struct sql_row *row, void *context)
{
	struct store_losses *losses = context;
	struct store_gap gap = { sql__copy_text(row, 0), sql__unsigned(row, 1),
				 sql__unsigned(row, 2) };

	if (gap.node && !vector__push(&losses->gaps, gap))
		return 0;
	free(gap.node);
	return -ENOMEM;
}

int store__losses(struct store *store, const struct store_selection *selection,
		  struct store_losses *out)
{
	uint64_t to_ns = selection->to_ns ?: UINT64_MAX;
	int err;

	*out = (struct store_losses){ 0 };
	err = sql__each(store, take_counter, out, counters_sql, "ttuu", selection->job,
			selection->capture, selection->from_ns, to_ns);
	if (!err)
		err = sql__each(store, take_gap, out, gaps_sql, "ttuu", selection->job,
				selection->capture, selection->from_ns, to_ns);
	if (err)
		store_losses__clear(out);
	return err;
}

void store_losses__clear(struct store_losses *losses)
{
	vector__each(loss, &losses->counters)
		free(loss->name);
	vector__each(gap, &losses->gaps)
		free(gap->node);
	vector__free(&losses->counters);
	vector__free(&losses->gaps);
}

static int take_upkeep(struct sql_row *row, void *context)
{
	uint64_t *times_ns = context;

	times_ns[0] = sql__unsigned(row, 0);
	times_ns[1] = sql__unsigned(row, 1);
	return 0;
}

int store__upkeep_of(struct store *store, const struct store_selection *selection,
		     uint64_t *rolled_up_ns, uint64_t *deleted_ns)
{
	uint64_t times_ns[2] = { 0 };
	int err = 0;

	if (!selection->capture)
		err = sql__each(store, take_upkeep, times_ns,
				"SELECT rolled_up_ns, deleted_ns FROM jobs WHERE name = ?", "t",
				selection->job);
	*rolled_up_ns = times_ns[0] > MAX(times_ns[1], selection->from_ns) ? times_ns[0] : 0;
	*deleted_ns = times_ns[1] > selection->from_ns ? times_ns[1] : 0;
	return err;
}

static int take_rejection(struct sql_row *row, void *context)
{
	struct store_rejections *rejections = context;
	struct store_rejection rejection = { sql__copy_text(row, 0), sql__copy_text(row, 1),
					     sql__unsigned(row, 2) };

	if (rejection.reason && rejection.origin && !vector__push(rejections, rejection))
		return 0;
	free(rejection.reason);
	free(rejection.origin);
	return -ENOMEM;
}

int store__rejections(struct store *store, struct store_rejections *out)
{
	int err;

	*out = (struct store_rejections){ 0 };
	err = sql__each(store, take_rejection, out,
			"SELECT reason, origin, count FROM rejections ORDER BY reason", "");
	if (err)
		store_rejections__clear(out);
	return err;
}

void store_rejections__clear(struct store_rejections *rejections)
{
	vector__each(rejection, rejections) {
		free(rejection->reason);
		free(rejection->origin);
	}
	vector__free(rejections);
}
