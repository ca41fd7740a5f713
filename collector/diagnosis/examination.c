#include "collector/diagnosis/examination.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "collector/diagnosis/inquiry.h"
#include "collector/diagnosis/phrases.h"
#include "common/clock.h"

#define HANG_AFTER_NS (12 * NS_PER_S)

void verdict__set(struct verdict *verdict, enum verdict_state state, const char *format, ...)
{
	va_list arguments;

	verdict->state = state;
	va_start(arguments, format);
	vsnprintf(verdict->reason, sizeof(verdict->reason), format, arguments);
	va_end(arguments);
}

void diagnosis__clear(struct diagnosis *diagnosis)
{
	vector__each(finding, &diagnosis->findings)
		finding__clear(finding);
	vector__free(&diagnosis->findings);
	*diagnosis = (struct diagnosis){ 0 };
}

static int gravest_first(const void *left, const void *right)
{
	static const int gravities[] = {
		[FINDING_DEAD_RANK] = 3, [FINDING_HANG] = 2,         [FINDING_STRAGGLER] = 1,
		[FINDING_IMBALANCE] = 0, [FINDING_JOB_SLOWDOWN] = 0, [FINDING_GPU_IDLE] = 0,
	};
	const struct finding *a = left, *b = right;

	return COMPARE(gravities[b->kind], gravities[a->kind])
		       ?: COMPARE(b->cost_percent, a->cost_percent)
				  ?: COMPARE(a->start_ns, b->start_ns);
}

void diagnosis__conclude(struct diagnosis *diagnosis)
{
	size_t count = diagnosis->findings.count;

	if (!count)
		return;
	qsort(diagnosis->findings.items, count, sizeof(struct finding), gravest_first);
	verdict__set(&diagnosis->verdict, VERDICT_FINDINGS, "There %s %zu finding%s.",
		     count == 1 ? "is" : "are", count, count == 1 ? "" : "s");
}

bool history__has_ended(const struct history *history, bool or_unwatched)
{
	size_t ended = 0;

	table__each(struct rank, rank, &history->ranks) {
		if (rank__has_exited(rank) ||
		    (or_unwatched && rank->life == WIRE__LIFE__LIFE_UNWATCHED))
			ended++;
		else if (rank->number >= 0 || rank->has_vitals)
			return false;
	}
	return ended;
}

static double is_untimed_gpu(const struct cell *cell)
{
	return cell__uses_gpu(cell) > 0 && cell->digest.timed_ns <= 0;
}

static const char *blind_spot(const struct span *span)
{
	if (span->rank_count < 2 || !(span__median(span, 0, SIZE_MAX, is_untimed_gpu) > 0))
		return "";
	if (isnan(span__median(span, 0, SIZE_MAX, cell__clock_mhz)))
		return " There are no device times, so a slow GPU would not show.";
	return " There are no device times, so a slow GPU would show only by its clock.";
}

static bool is_current(const struct span *span, bool final)
{
	return span__suffices(span, 0) &&
	       (final || span->history->front_ns - span->slots[span->slot_count - 1].end_ns <=
				 2 * history__slot_ns(span->history));
}

static void acquit(const struct inquiry *inquiry, bool final, struct verdict *verdict)
{
	const struct span *span = inquiry->span;
	size_t ranks = MAX(span->rank_count, inquiry->history->world_size), heard = 0;
	double steady_ns = 0;

	for (size_t rank = 0; rank < span->rank_count; rank++)
		heard += span__sum(span, rank, span->slot_count / 2).usable;
	for (size_t slot = 0; slot < span->slot_count; slot++)
		steady_ns += span->slots[slot].steady_ns;
	if (inquiry->doubt)
		verdict__set(verdict, VERDICT_TOO_LITTLE_EVIDENCE, "%s", inquiry->doubt);
	else if (!span->slot_count)
		verdict__set(verdict, VERDICT_TOO_LITTLE_EVIDENCE,
			     "No steps or collectives were seen on half of the ranks. A job that "
			     "has no collectives must mark its steps.");
	else if (!is_current(span, final))
		verdict__set(verdict, VERDICT_TOO_LITTLE_EVIDENCE,
			     "Too few steps were seen to compare ranks, in %s of training.",
			     phrase__duration(steady_ns).text);
	else if (heard < ranks)
		verdict__set(
			verdict, VERDICT_TOO_LITTLE_EVIDENCE,
			"Nothing stands out among %zu ranks, but no agent reports on the other "
			"%zu.",
			heard, ranks - heard);
	else if (ranks == 1)
		verdict__set(verdict, VERDICT_HEALTHY,
			     "Nothing stands out. There is one rank, so no peers to compare with.");
	else
		verdict__set(verdict, VERDICT_HEALTHY,
			     "None of the %zu ranks holds the others up.%s", ranks,
			     blind_spot(span));
}

static int run_checks(struct inquiry *inquiry, bool final)
{
	int err = inquiry__check_exits(inquiry) ?: inquiry__check_standstill(inquiry);
	struct series arrivals;

	if (err || inquiry->doubt || !is_current(inquiry->span, final))
		return err;
	err = arrivals__init(&arrivals, inquiry->span);
	inquiry->arrivals = &arrivals;
	err = err ?: inquiry__check_devices(inquiry);
	err = err ?: inquiry__check_hosts(inquiry);
	err = err ?: inquiry__check_arrivals(inquiry);
	inquiry->arrivals = NULL;
	series__clear(&arrivals);
	return err ?: inquiry__check_whole_job(inquiry);
}

int history__examine(struct history *history, struct diagnosis_options options, bool final,
		     struct diagnosis *out)
{
	struct span span;
	struct inquiry inquiry = { .history = history,
				   .span = &span,
				   .hang_after_ns = options.hang_after_ns ?: HANG_AFTER_NS,
				   .diagnosis = out };
	int err;

	*out = (struct diagnosis){ .ended = history__has_ended(history, false) };
	history__settle(history);
	if (!history->ranks.values.count) {
		verdict__set(&out->verdict, VERDICT_TOO_LITTLE_EVIDENCE,
			     "There are no always-on profiles of the job in this time.");
		return 0;
	}
	inquiry.pace = pace__measure(history);
	err = span__init(&span, history, final) ?: run_checks(&inquiry, final);
	vector__each(finding, &out->findings)
		err = err ?: finding->incomplete ? -ENOMEM : 0;
	if (err) {
		diagnosis__clear(out);
	} else {
		acquit(&inquiry, final, &out->verdict);
		diagnosis__conclude(out);
	}
	span__clear(&span);
	return err;
}
