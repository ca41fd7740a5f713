/* exits.c - finds the rank whose death ended the job. Its peers soon fail too, and are victims. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "collector/diagnosis/inquiry.h"
#include "collector/diagnosis/phrases.h"
#include "collector/diagnosis/queue.h"
#include "common/clock.h"

#define AT_ONCE_NS (500 * NS_PER_MS) /* nodes' clocks may differ by this much */
#define ONE_FAILURE_NS (15 * NS_PER_S)
#define GRACE_BEFORE_SIGKILL_NS (120 * NS_PER_S)
#define WATCHDOG_NS (60 * NS_PER_S)

static bool is_within(uint64_t a_ns, uint64_t b_ns, uint64_t distance_ns)
{
	return MAX(a_ns, b_ns) - MIN(a_ns, b_ns) <= distance_ns;
}

static const struct rank_exit *first_failure(const struct history *history)
{
	const struct rank_exit *first = NULL;

	vector__each(exit, &history->exits)
		if (rank_exit__gravity(exit) >= GRAVITY_FAILED &&
		    (!first || exit->time_ns < first->time_ns))
			first = exit;
	return first;
}

/* A job that is told to stop may end in errors and SIGKILL. A rank stopped alone is a cause. */
static bool was_cancelled(const struct inquiry *inquiry, const struct rank_exit *first)
{
	size_t asked = 0;

	vector__each(exit, &inquiry->history->exits)
		asked += rank_exit__gravity(exit) == GRAVITY_ASKED &&
			 exit->time_ns <= first->time_ns &&
			 first->time_ns - exit->time_ns <= GRACE_BEFORE_SIGKILL_NS;
	return asked > 1 || (asked && first->killed && first->code == SIGKILL);
}

/* Until every node has told of that moment, one node's exits may be the start of a cancellation. */
static bool all_have_reported(const struct inquiry *inquiry, uint64_t time_ns)
{
	for (size_t i = 0; i < inquiry->span->rank_count; i++) {
		const struct rank *rank = inquiry->span->ranks[i];

		if (!rank__has_exited(rank) && !history__is_silent(inquiry->history, rank) &&
		    rank->heard_ns < time_ns + 4 * AT_ONCE_NS)
			return false;
	}
	return true;
}

/* How the culprits are told from the rest of those that ended with the first. */
struct test {
	const struct rank_exit *first;
	enum {
		BY_CRASH,
		BY_SEQUENCE,
		BY_TIME
	} way;
	const struct span *span;
	const struct queues *queues;
};

static bool could_have_caused(const struct rank_exit *exit, const struct rank_exit *first)
{
	return is_within(exit->time_ns, first->time_ns, ONE_FAILURE_NS) &&
	       (rank_exit__gravity(exit) == GRAVITY_FAILED || exit->time_ns <= first->time_ns);
}

static bool was_awaited(const struct test *test, const struct rank_exit *exit)
{
	size_t rank = span__find(test->span, exit->rank);

	return rank < test->span->rank_count && test->queues->standings[rank].behind &&
	       !test->queues->standings[rank].ahead;
}

/* A launcher kills the rest once one has failed. On one node, the order of the two is certain. */
static bool is_cleanup(const struct rank_exit *exit, const struct rank_exit *first)
{
	return exit->killed && exit->code == SIGKILL &&
	       !(first->killed && first->code == SIGKILL) && !strcmp(exit->node, first->node);
}

static bool passes(const struct test *test, const struct rank_exit *exit)
{
	bool at_once = is_within(exit->time_ns, test->first->time_ns, AT_ONCE_NS) &&
		       !is_cleanup(exit, test->first);

	switch (test->way) {
	case BY_CRASH:
		return at_once && rank_exit__gravity(exit) == GRAVITY_CRASHED;
	case BY_SEQUENCE:
		return could_have_caused(exit, test->first) && was_awaited(test, exit);
	default:
		return at_once && rank_exit__gravity(exit) >= GRAVITY_FAILED;
	}
}

/* Python takes a while to end, so a victim can exit first. But it had entered a later call. */
static void choose_way(struct test *test)
{
	for (test->way = BY_CRASH; test->way < BY_TIME; test->way++)
		vector__each(exit, &test->span->history->exits)
			if (passes(test, exit))
				return;
}

static struct phrase manner(const struct rank_exit *exit, bool plural)
{
	const char *name = exit->code < NSIG ? sigabbrev_np((int)exit->code) : NULL;
	struct phrase phrase;

	if (exit->killed && name)
		snprintf(phrase.text, sizeof(phrase.text), "%s killed by SIG%s",
			 plural ? "were" : "was", name);
	else if (exit->killed)
		snprintf(phrase.text, sizeof(phrase.text), "%s killed by signal %u",
			 plural ? "were" : "was", exit->code);
	else
		snprintf(phrase.text, sizeof(phrase.text), "exited with status %u", exit->code);
	return phrase;
}

static void describe(const struct inquiry *inquiry, const struct test *test,
		     const struct rank_exit *culprit, struct finding *finding)
{
	size_t followed = 0, running = 0;

	vector__each(exit, &inquiry->history->exits) {
		if (!passes(test, exit))
			followed += rank_exit__gravity(exit) != GRAVITY_CLEAN;
		else
			finding__add_rank(finding, exit->rank, exit->node);
	}
	for (size_t i = 0; i < inquiry->span->rank_count; i++)
		running += !rank__has_exited(inquiry->span->ranks[i]);
	finding__summarize(finding, "%s %s.", phrase__culprits(finding).text,
			   manner(culprit, finding->ranks.count > 1).text);
	finding__add_evidence(
		finding, "%s",
		test->way == BY_SEQUENCE
			? "It ended without entering the collective that others failed in."
			: "No other rank failed before it.");
	if (followed || running)
		finding__add_evidence(finding,
				      "Of the other ranks, %zu failed or were stopped, and "
				      "%zu are running.",
				      followed, running);
	if (culprit->killed && culprit->code == SIGKILL)
		finding__add_evidence(finding,
				      "SIGKILL often comes from the kernel when memory runs "
				      "out; the node's log would say so.");
}

static int report(struct inquiry *inquiry, const struct test *test)
{
	size_t count = 0, ranks = MAX(inquiry->span->rank_count, inquiry->history->world_size);
	const struct rank_exit *culprit = NULL;
	struct finding *finding;
	bool is_shared;

	vector__each(exit, &inquiry->history->exits) {
		if (passes(test, exit)) {
			culprit = culprit ?: exit;
			count++;
		}
	}
	is_shared = count > 1 && (2 * count > ranks || count == inquiry->span->rank_count);
	if (!culprit || (is_shared && culprit->killed && culprit->code == SIGKILL))
		return 0;
	/* PyTorch's watchdog aborts the ranks that waited, not the one that they waited for. */
	is_shared |= ranks > 1 && culprit->killed && culprit->code == SIGABRT &&
		     culprit->progress_ns && culprit->time_ns > culprit->progress_ns + WATCHDOG_NS;
	finding = inquiry__open(inquiry, FINDING_DEAD_RANK,
				culprit->killed ? CAUSE_KILLED : CAUSE_EXITED);
	if (!finding)
		return -ENOMEM;
	finding->start_ns = culprit->time_ns;
	if (!is_shared) {
		describe(inquiry, test, culprit, finding);
		return 0;
	}
	finding__summarize(finding, "The job failed, and nothing shows which rank began it.");
	finding__add_evidence(finding, "%zu of %zu ranks %s at about the same time.", count, ranks,
			      manner(culprit, count > 1).text);
	return 0;
}

int inquiry__check_exits(struct inquiry *inquiry)
{
	struct queues queues = { 0 };
	struct test test = { .first = first_failure(inquiry->history),
			     .span = inquiry->span,
			     .queues = &queues };
	int err;

	if (!test.first || was_cancelled(inquiry, test.first) ||
	    !all_have_reported(inquiry, test.first->time_ns))
		return 0;
	err = queues__init(&queues, inquiry->span);
	if (!err) {
		choose_way(&test);
		err = report(inquiry, &test);
	}
	queues__clear(&queues);
	return err;
}
