/* hangs.c - says whom a job that stands still is waiting for. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "collector/diagnosis/phrases.h"
#include "collector/diagnosis/queue.h"
#include "collector/diagnosis/standstill.h"
#include "common/clock.h"

struct hang {
	struct inquiry *inquiry;
	const struct span *span;
	struct standstill standstill;
	struct queues queues;
	size_t fewest_behind; /* in any queue */
};

typedef bool (*rank_test)(const struct hang *hang, size_t rank);

static enum posture posture(const struct hang *hang, size_t rank)
{
	return hang->standstill.postures[rank];
}

static const struct standing *standing(const struct hang *hang, size_t rank)
{
	return &hang->queues.standings[rank];
}

static bool has_exited(const struct hang *hang, size_t rank)
{
	return posture(hang, rank) == POSTURE_EXITED;
}

static bool is_stopped(const struct hang *hang, size_t rank)
{
	return posture(hang, rank) == POSTURE_STOPPED;
}

static bool is_waiting(const struct hang *hang, size_t rank)
{
	return posture(hang, rank) == POSTURE_WAITING;
}

static bool differs(const struct hang *hang, size_t rank)
{
	return standing(hang, rank)->differs;
}

static bool is_elsewhere(const struct hang *hang, size_t rank)
{
	return posture(hang, rank) == POSTURE_STUCK || posture(hang, rank) == POSTURE_WORKING;
}

static bool is_behind(const struct hang *hang, size_t rank)
{
	return standing(hang, rank)->behind;
}

/* A rank that is missing from one communicator because it waits in another is a victim. */
static bool is_root(const struct hang *hang, size_t rank)
{
	return is_behind(hang, rank) && !standing(hang, rank)->ahead;
}

static bool is_root_elsewhere(const struct hang *hang, size_t rank)
{
	return is_root(hang, rank) && is_elsewhere(hang, rank);
}

static bool is_elsewhere_unhindered(const struct hang *hang, size_t rank)
{
	return is_elsewhere(hang, rank) && !standing(hang, rank)->ahead;
}

static bool is_ahead(const struct hang *hang, size_t rank)
{
	return standing(hang, rank)->ahead;
}

static bool breaks_the_cycle(const struct hang *hang, size_t rank)
{
	return is_behind(hang, rank) && standing(hang, rank)->behind->behind == hang->fewest_behind;
}

static bool fell_silent_with_the_job(const struct hang *hang, size_t rank)
{
	uint64_t slack_ns = hang->span->history->window_ns + 2 * NS_PER_S;
	uint64_t heard_ns = hang->span->ranks[rank]->heard_ns, start_ns = hang->standstill.start_ns;

	return posture(hang, rank) == POSTURE_SILENT && hang->span->ranks[rank]->has_vitals &&
	       heard_ns + slack_ns + (uint64_t)hang->span->history->step_ns >= start_ns &&
	       heard_ns <= start_ns + slack_ns / 4;
}

static size_t count(const struct hang *hang, rank_test test)
{
	size_t passed = 0;

	for (size_t rank = 0; rank < hang->span->rank_count; rank++)
		passed += test(hang, rank);
	return passed;
}

static size_t first(const struct hang *hang, rank_test test)
{
	size_t rank = 0;

	while (rank + 1 < hang->span->rank_count && !test(hang, rank))
		rank++;
	return rank;
}

static struct phrase call_phrase(const struct communicator *communicator, const struct call *call)
{
	struct phrase phrase;
	char number[32] = "";

	if (call->sequence >= 0)
		snprintf(number, sizeof(number), " %" PRId64, call->sequence);
	snprintf(phrase.text, sizeof(phrase.text), "%s%s on %s communicator %s",
		 phrase__name(call->operation).text, number, communicator->backend,
		 communicator->name[0] ? communicator->name : "(unnamed)");
	return phrase;
}

static void add_last_call(const struct rank *rank, struct finding *finding)
{
	const struct position *latest = NULL;
	const struct call *call = NULL;

	vector__each(position, &rank->positions) {
		const struct call *last = &position->calls.items[position->calls.count - 1];

		if (!call || last->time_ns > call->time_ns) {
			latest = position;
			call = last;
		}
	}
	if (call)
		finding__add_evidence(finding, "%s's last call was %s.",
				      phrase__rank(rank->number).text,
				      call_phrase(latest->communicator, call).text);
}

static void add_whereabouts(const struct hang *hang, size_t at, struct finding *finding)
{
	static const char *const doings[ACTIVITY_COUNT] = {
		[ACTIVITY_PEER_WAIT] = ", waiting for its peers",
		[ACTIVITY_DEVICE_WAIT] = ", waiting for its GPU",
		[ACTIVITY_DATA_LOADER] = ", waiting for its data loader",
		[ACTIVITY_GC] = ", in Python's garbage collector",
		[ACTIVITY_CHECKPOINT] = ", in a checkpoint",
	};
	const struct codebook *book = &hang->span->history->book;
	const struct rank *rank = hang->span->ranks[at];
	const struct site *site = rank__main_site(rank);
	const struct code_line *line = site ? codebook__own_line(book, site->path) : NULL;

	if (is_stopped(hang, at))
		finding__add_evidence(finding, "%s was stopped by a signal or a debugger.",
				      phrase__rank(rank->number).text);
	if (!line || has_exited(hang, at) || posture(hang, at) == POSTURE_SILENT)
		return;
	finding__set_line(finding, book, line);
	finding__add_evidence(finding, "%s is at %s%s.", phrase__rank(rank->number).text,
			      phrase__line(book, line).text,
			      doings[codebook__path(book, site->path)->activity] ?: "");
}

static void add_dispute(const struct standing *own, int32_t rank, struct finding *finding)
{
	const struct call *usual = own->differs->usual;

	finding__add_evidence(
		finding, "%s entered %s with %" PRIu64 " bytes.", phrase__rank(rank).text,
		call_phrase(own->differs->communicator, own->call).text, own->call->bytes);
	if (usual)
		finding__add_evidence(finding,
				      "Most ranks entered %s with %" PRIu64 " bytes there.",
				      phrase__name(usual->operation).text, usual->bytes);
	else
		finding__add_evidence(finding,
				      "The ranks disagree there, and no call has a majority.");
}

static void add_calls(const struct hang *hang, size_t at, struct finding *finding)
{
	const struct standing *own = standing(hang, at);
	const struct rank *rank = hang->span->ranks[at];

	if (own->differs) {
		add_dispute(own, rank->number, finding);
		return;
	}
	if (own->behind)
		finding__add_evidence(
			finding, "%s has not entered %s; %zu of its %zu ranks have.",
			phrase__rank(rank->number).text,
			call_phrase(own->behind->communicator, own->behind->next).text,
			own->behind->members - own->behind->behind, own->behind->members);
	add_last_call(rank, finding);
}

/* Opens the finding. `culprit` picks the ranks to name; the first of `witness` is described. */
static struct finding *report(struct hang *hang, enum finding_kind kind, enum finding_cause cause,
			      rank_test culprit, rank_test witness)
{
	struct finding *finding = inquiry__open(hang->inquiry, kind, cause);
	const struct span *span = hang->span;

	if (!finding)
		return NULL;
	finding->start_ns = hang->standstill.start_ns;
	finding->cost_percent = 100;
	for (size_t rank = 0; culprit && rank < span->rank_count; rank++)
		if (culprit(hang, rank))
			finding__add_rank(finding, span->ranks[rank]->number,
					  span->ranks[rank]->node);
	finding__add_evidence(finding,
			      "No rank has made a step or a collective call for %s; %zu of "
			      "%zu are waiting.",
			      phrase__duration(hang->standstill.length_ns).text,
			      hang->standstill.counts[POSTURE_WAITING], span->rank_count);
	add_calls(hang, first(hang, witness), finding);
	add_whereabouts(hang, first(hang, witness), finding);
	return finding;
}

static int blame(struct hang *hang, enum finding_cause cause, rank_test culprit)
{
	static const char *const deeds[][2] = {
		[CAUSE_RANK_MISSING] = { "is missing from a collective",
					 "are missing from a collective" },
		[CAUSE_DIFFERENT_COLLECTIVE] = { "is in a different collective",
						 "are in different collectives" },
		[CAUSE_EXITED] = { "exited early", "exited early" },
		[CAUSE_KILLED] = { "was killed", "were killed" },
		[CAUSE_NODE_SILENT] = { "fell silent at that moment",
					"fell silent at that moment" },
	};
	bool is_dead = cause != CAUSE_RANK_MISSING && cause != CAUSE_DIFFERENT_COLLECTIVE;
	struct finding *finding =
		report(hang, is_dead ? FINDING_DEAD_RANK : FINDING_HANG, cause, culprit, culprit);

	if (!finding)
		return -ENOMEM;
	finding__summarize(finding, "%s %s, and the job hangs.", phrase__culprits(finding).text,
			   finding__verb(finding, deeds[cause][0], deeds[cause][1]));
	if (cause == CAUSE_NODE_SILENT)
		finding__add_evidence(finding,
				      "No exit was reported, so the node may be down or cut off.");
	return 0;
}

/* All of one communicator's ranks are in its call, and they are the ones whom the rest wait for. */
static const struct queue *stuck_queue(const struct hang *hang)
{
	size_t roots = count(hang, is_root);

	vector__each(position, &hang->span->ranks[first(hang, is_root)]->positions) {
		const struct queue *queue = &hang->queues.items[position->communicator->number];

		if (roots > 1 && queue->members == roots && !queue->next)
			return queue;
	}
	return NULL;
}

static int blame_no_one(struct hang *hang, const struct queue *queue)
{
	size_t ranks = MAX(hang->span->rank_count, hang->span->history->world_size);
	size_t unseen = ranks - hang->standstill.counts[POSTURE_WAITING];
	struct finding *finding =
		report(hang, FINDING_HANG, unseen ? CAUSE_UNKNOWN : CAUSE_ALL_INSIDE, NULL,
		       queue ? is_root : is_waiting);

	if (!finding)
		return -ENOMEM;
	if (unseen) {
		finding__summarize(finding,
				   "The job hangs, and every rank that can be seen is waiting.");
		finding__add_evidence(finding,
				      "No agent reports on %zu of its %zu ranks, and the cause "
				      "may be among those.",
				      unseen, ranks);
		return 0;
	}
	finding__summarize(finding, "The job hangs with %s.",
			   hang->span->ranks[0]->positions.count ? "every rank inside a collective"
								 : "every rank waiting");
	if (queue)
		finding__add_evidence(finding,
				      "The others wait for the %zu ranks of %s communicator %s, "
				      "which have all entered the same call.",
				      queue->members, queue->communicator->backend,
				      queue->communicator->name);
	finding__add_evidence(finding, "That points to the network, a GPU or the library. Tracing "
				       "cannot place such a fault.");
	return 0;
}

/* Every rank waits, so only the order of their calls can tell. */
static int judge_by_order(struct hang *hang)
{
	size_t roots = count(hang, is_root), waiting = count(hang, is_waiting);
	const struct queue *queue = roots ? stuck_queue(hang) : NULL;

	if (!count(hang, is_behind) || waiting < hang->span->rank_count)
		return blame_no_one(hang, NULL);
	if (!roots)
		return blame(hang, CAUSE_DIFFERENT_COLLECTIVE, breaks_the_cycle);
	if (roots > 1 && roots + 1 == waiting)
		return blame(hang, CAUSE_DIFFERENT_COLLECTIVE, is_ahead);
	/* Hosts run ahead of a stuck GPU, and a full queue stops them at different calls. */
	if (queue || (roots > 1 && 4 * roots > waiting))
		return blame_no_one(hang, queue);
	return blame(hang, CAUSE_RANK_MISSING, is_root);
}

static int judge(struct hang *hang)
{
	static const rank_test missing[] = { is_root_elsewhere, is_elsewhere_unhindered };

	if (count(hang, has_exited) && 2 * count(hang, has_exited) <= hang->span->rank_count)
		return blame(hang,
			     hang->span->ranks[first(hang, has_exited)]->life ==
					     WIRE__LIFE__LIFE_KILLED
				     ? CAUSE_KILLED
				     : CAUSE_EXITED,
			     has_exited);
	/* Most have ended, so the others made a call too many. */
	if (count(hang, has_exited))
		return blame(hang, CAUSE_DIFFERENT_COLLECTIVE, is_waiting);
	if (count(hang, is_stopped))
		return blame(hang, CAUSE_RANK_MISSING, is_stopped);
	if (count(hang, differs))
		return blame(hang, CAUSE_DIFFERENT_COLLECTIVE, differs);
	for (size_t i = 0; i < ARRAY_SIZE(missing); i++)
		if (count(hang, missing[i]))
			return blame(hang, CAUSE_RANK_MISSING, missing[i]);
	if (count(hang, fell_silent_with_the_job))
		return blame(hang, CAUSE_NODE_SILENT, fell_silent_with_the_job);
	return judge_by_order(hang);
}

static int line_up(struct hang *hang)
{
	int err = queues__init(&hang->queues, hang->span);

	for (size_t i = 0; i < hang->queues.count && !err; i++)
		if (hang->queues.items[i].behind)
			hang->fewest_behind =
				MIN(hang->fewest_behind, hang->queues.items[i].behind);
	return err;
}

int inquiry__check_standstill(struct inquiry *inquiry)
{
	struct hang hang = { .inquiry = inquiry, .span = inquiry->span, .fewest_behind = SIZE_MAX };
	int err = standstill__init(&hang.standstill, inquiry);

	if (!err && hang.standstill.is_hang && !inquiry__has(inquiry, FINDING_DEAD_RANK))
		err = line_up(&hang) ?: judge(&hang);
	queues__clear(&hang.queues);
	standstill__clear(&hang.standstill);
	return err;
}
