/* whole_job.c - finds what all ranks suffer from alike, so that none is to blame. */
#include <errno.h>
#include <math.h>

#include "collector/diagnosis/contrast.h"
#include "collector/diagnosis/inquiry.h"
#include "collector/diagnosis/phrases.h"

#define MIN_LOADER_SHARE 0.1
#define MIN_GC_SHARE 0.04
#define MIN_THROTTLED_SHARE 0.25
#define MIN_RUNNABLE_SHARE 0.1

/* A loader that runs in the training process of a CPU job is just part of its work. */
static double starved_share(const struct cell *cell)
{
	if (cell__uses_gpu(cell) > 0)
		return cell__share(cell, ACTIVITY_DATA_LOADER);
	return cell->sums.loader_sleep_ns / fmax(cell__steady_ns(cell), 1);
}

static double idle_share(const struct cell *cell)
{
	return digest__idle_share(&cell->digest);
}

static double has_device_times(const struct cell *cell)
{
	return cell->digest.timed_ns > 0;
}

static double typical(const struct inquiry *inquiry, size_t first_slot, cell_measure measure)
{
	return span__median(inquiry->span, first_slot, SIZE_MAX, measure);
}

/* The first of the latest slots that are enough to judge by. */
static size_t recent_slot(const struct span *span)
{
	size_t slot = 0;

	while (span__suffices(span, slot + 1))
		slot++;
	return slot;
}

/* The typical share, if it is this much lately, and most ranks had half of it in each slot. */
static double lasting_share(const struct inquiry *inquiry, cell_measure measure, double least)
{
	const struct span *span = inquiry->span;
	size_t first = recent_slot(span);
	double share = typical(inquiry, first, measure);

	for (size_t slot = first; slot < span->slot_count; slot++) {
		size_t above = 0, usable = 0;

		for (size_t rank = 0; rank < span->rank_count; rank++) {
			/* A short job's slots may be mostly start-up, so it is taken as a whole. */
			struct cell cell = span->min_slots > 1 ? *span__cell(span, rank, slot)
							       : span__sum(span, rank, 0);

			usable += cell.usable;
			above += cell.usable && measure(&cell) >= least / 2;
		}
		if (2 * above <= usable)
			return 0;
	}
	return share >= least ? share : 0;
}

/* Names the line at which the rank that suffers most spends that time. */
static int add_place(const struct inquiry *inquiry, enum activity activity, struct finding *finding)
{
	const struct span *span = inquiry->span;
	struct comparison alone = { .span = span, .first_slot = recent_slot(span) };
	struct contrast contrast;
	double most = 0;
	int err;

	for (size_t rank = 0; rank < span->rank_count; rank++) {
		struct cell sum = span__sum(span, rank, alone.first_slot);

		if (cell__share(&sum, activity) > most) {
			most = cell__share(&sum, activity);
			alone.rank = rank;
		}
	}
	err = comparison__of_code(&alone, activity, &contrast);
	if (contrast.line)
		finding__set_line(finding, &inquiry->history->book, contrast.line);
	return err;
}

static int check_loaders(struct inquiry *inquiry)
{
	const struct span *span = inquiry->span;
	size_t first = recent_slot(span);
	double share = lasting_share(inquiry, starved_share, MIN_LOADER_SHARE);
	double idle = typical(inquiry, first, idle_share);
	bool gpu = typical(inquiry, first, cell__uses_gpu) > 0;
	struct finding *finding;

	/* A GPU that stays busy has the loader's time hidden behind its queue. */
	if (share <= 0 || (gpu && idle < MIN_LOADER_SHARE * 0.8))
		return 0;
	finding = inquiry__open_over(inquiry, gpu ? FINDING_GPU_IDLE : FINDING_JOB_SLOWDOWN,
				     CAUSE_DATA_LOADER, first);
	if (!finding)
		return -ENOMEM;
	for (size_t rank = 0; gpu && rank < span->rank_count; rank++)
		finding__add_rank(finding, span->ranks[rank]->number, span->ranks[rank]->node);
	finding->cost_percent = 100 * (gpu ? fmin(share, idle) : share);
	finding__summarize(finding, "The %s starved by the data loader.",
			   !gpu                   ? "job is"
			   : span->rank_count > 1 ? "GPUs are"
						  : "GPU is");
	finding__add_evidence(finding,
			      "A typical rank spends %.0f%% of its time in its data loader.",
			      100 * share);
	if (gpu && !isnan(idle))
		finding__add_evidence(finding, "Its GPU is idle for %.0f%% of the time.",
				      100 * idle);
	inquiry__add_pace(inquiry, finding);
	return add_place(inquiry, ACTIVITY_DATA_LOADER, finding);
}

static int check_gc(struct inquiry *inquiry)
{
	double share = lasting_share(inquiry, cell__gc_share, MIN_GC_SHARE);
	size_t first = recent_slot(inquiry->span);
	struct finding *finding;

	if (share <= 0 || inquiry->span->rank_count < 2 ||
	    typical(inquiry, first, idle_share) < MIN_GC_SHARE / 2)
		return 0;
	/* Pauses at different moments are why ranks take turns at being late. */
	vector__each(known, &inquiry->diagnosis->findings)
		if (known->kind == FINDING_IMBALANCE) {
			finding__add_evidence(known,
					      "A typical rank spends %.0f%% of its time in "
					      "Python's garbage collector.",
					      100 * share);
			return 0;
		}
	finding = inquiry__open_over(inquiry, FINDING_IMBALANCE, CAUSE_GC, first);
	if (!finding)
		return -ENOMEM;
	finding->cost_percent = 100 * share;
	finding__summarize(finding,
			   "All ranks pause for Python's garbage collector, and the others "
			   "wait for each. Nothing points to a bad machine.");
	finding__add_evidence(finding,
			      "A typical rank spends %.0f%% of its time there. Unless the ranks "
			      "pause together, the job loses several times that.",
			      100 * share);
	inquiry__add_pace(inquiry, finding);
	return add_place(inquiry, ACTIVITY_GC, finding);
}

static int check_throttling(struct inquiry *inquiry)
{
	double throttled = lasting_share(inquiry, cell__throttled_share, MIN_THROTTLED_SHARE);
	double runnable = lasting_share(inquiry, cell__runnable_share, MIN_RUNNABLE_SHARE);
	size_t first = recent_slot(inquiry->span);
	struct finding *finding;

	if (throttled <= 0 || runnable <= 0 || inquiry__has(inquiry, FINDING_JOB_SLOWDOWN) ||
	    inquiry__has(inquiry, FINDING_STRAGGLER))
		return 0;
	finding = inquiry__open_over(inquiry, FINDING_JOB_SLOWDOWN, CAUSE_CPU_THROTTLING, first);
	if (!finding)
		return -ENOMEM;
	finding->cost_percent = 100 * fmin(runnable, typical(inquiry, first, idle_share));
	finding__summarize(finding, "The whole job runs into its cgroups' CPU limits.");
	finding__add_evidence(finding,
			      "A typical rank's cgroup reached its limit in %.0f%% of its periods, "
			      "and the rank waits for a CPU %.0f%% of the time.",
			      100 * throttled, 100 * runnable);
	inquiry__add_pace(inquiry, finding);
	return 0;
}

static int check_pace(struct inquiry *inquiry)
{
	const struct pace *pace = &inquiry->pace;
	size_t first = recent_slot(inquiry->span);
	double runnable = typical(inquiry, first, cell__runnable_share), explained = 0;
	struct finding *finding;

	vector__each(known, &inquiry->diagnosis->findings)
		explained += known->kind == FINDING_JOB_SLOWDOWN ? 1 : known->cost_percent / 100;
	if (!pace->slowed || explained >= pace__lost_share(pace) / 3)
		return 0;
	finding = inquiry__open_over(inquiry, FINDING_JOB_SLOWDOWN, CAUSE_UNKNOWN, first);
	if (!finding)
		return -ENOMEM;
	finding->start_ns = MIN(finding->start_ns, pace->since_ns);
	finding->cost_percent = 100 * pace__lost_share(pace);
	finding__summarize(finding,
			   "The whole job takes %.0f%% longer than before, and no rank "
			   "stands out.",
			   100 * (pace->now_ns / pace->before_ns - 1));
	inquiry__add_pace(inquiry, finding);
	finding__add_evidence(finding, "A typical rank waits %.0f%% of the time.",
			      100 * fmax(typical(inquiry, first, cell__wait_share), 0));
	if (runnable >= MIN_RUNNABLE_SHARE)
		finding__add_evidence(finding, "It also waits for a CPU %.0f%% of the time.",
				      100 * runnable);
	if (typical(inquiry, first, cell__uses_gpu) > 0 &&
	    typical(inquiry, first, has_device_times) < 1)
		finding__add_evidence(finding,
				      "There are no device times, so one slow GPU cannot be ruled "
				      "out: take a capture, or set the mode to sampled.");
	return 0;
}

int inquiry__check_whole_job(struct inquiry *inquiry)
{
	int err = check_loaders(inquiry) ?: check_gc(inquiry);

	return err ?: check_throttling(inquiry) ?: check_pace(inquiry);
}
