#include "collector/diagnosis/diagnosis.h"

#include <errno.h>
#include <string.h>

#include "collector/diagnosis/examination.h"
#include "collector/diagnosis/phrases.h"
#include "common/clock.h"

/* A message from further ahead than this has a wrong clock, and would push all others out. */
#define MAX_AHEAD_NS (300 * NS_PER_S)

struct diagnoser {
	char *job;
	struct diagnosis_options options;
	struct history *history;
	struct table seen, listed; /* ids of messages: read by earlier looks, and met by this one */
	uint64_t now_ns;
	uint64_t listed_from_ns;
	uint64_t settled_ns; /* the front when the history was last trimmed */
	int err;

	/* A first look reads far back, but only a few agents' messages. */
	uint64_t first_end_ns;
	uint64_t pacers[HISTORY_PACER_NODES];
};

struct diagnoser *diagnoser__new(const char *job, struct diagnosis_options options)
{
	struct diagnoser *diagnoser = calloc(1, sizeof(*diagnoser));

	if (!diagnoser)
		return NULL;
	diagnoser->options = options;
	diagnoser->job = strdup(job);
	if (diagnoser->job)
		return diagnoser;
	free(diagnoser);
	return NULL;
}

static void forget(struct diagnoser *diagnoser)
{
	history__free(diagnoser->history);
	table__clear(&diagnoser->seen);
	table__clear(&diagnoser->listed);
	*diagnoser = (struct diagnoser){ .job = diagnoser->job, .options = diagnoser->options };
}

void diagnoser__free(struct diagnoser *diagnoser)
{
	if (!diagnoser)
		return;
	forget(diagnoser);
	free(diagnoser->job);
	free(diagnoser);
}

static bool is_pacer(struct diagnoser *diagnoser, uint64_t run)
{
	for (int i = 0; i < HISTORY_PACER_NODES; i++) {
		diagnoser->pacers[i] = diagnoser->pacers[i] ?: run + 1;
		if (diagnoser->pacers[i] == run + 1)
			return true;
	}
	return false;
}

static bool is_new(const struct store_message *message, void *context)
{
	struct diagnoser *diagnoser = context;

	if (message->end_ns > diagnoser->now_ns + MAX_AHEAD_NS)
		return false;
	if (message->end_ns + history__depth_ns(diagnoser->history) <= diagnoser->first_end_ns)
		return is_pacer(diagnoser, message->run);
	/* Not by id alone, which a store may use again after it has deleted the latest messages. */
	if (!table__get(&diagnoser->listed, message, sizeof(*message)))
		diagnoser->err = -ENOMEM;
	return !table__find(&diagnoser->seen, message, sizeof(*message));
}

static int add_message(const Wire__Batch *batch, void *context)
{
	struct diagnoser *diagnoser = context;
	struct history *history = diagnoser->history;

	if (history->front_ns >= diagnoser->settled_ns + history->window_ns) {
		history__settle(history);
		diagnoser->settled_ns = history->front_ns;
	}
	return history__add(history, batch, NULL);
}

static uint64_t earlier(uint64_t time_ns, uint64_t by_ns)
{
	return time_ns - MIN(time_ns, by_ns);
}

static int catch_up(struct diagnoser *diagnoser, struct store *store)
{
	struct store_selection selection = { .job = diagnoser->job, .wants = is_new };
	struct history *history = diagnoser->history;
	struct store_job job = { 0 };
	int err;

	if (history->front_ns) {
		/* Never further back than the last look went, whose messages alone are remembered.
		 */
		selection.from_ns = MAX(earlier(history->front_ns, history__depth_ns(history)),
					diagnoser->listed_from_ns);
	} else {
		err = store__job(store, diagnoser->job, &job);
		if (err)
			return err == -ENOENT ? 0 : err;
		diagnoser->first_end_ns = MIN(job.end_ns, diagnoser->now_ns);
		selection.from_ns =
			earlier(diagnoser->first_end_ns, HISTORY_BEATS * history->window_ns);
		store_job__clear(&job);
	}
	err = store__each_batch(store, &selection, add_message, diagnoser) ?: diagnoser->err;
	diagnoser->listed_from_ns = MAX(
		selection.from_ns, earlier(diagnoser->first_end_ns, history__depth_ns(history)));
	diagnoser->first_end_ns = 0;
	table__clear(&diagnoser->seen);
	diagnoser->seen = diagnoser->listed;
	diagnoser->listed = (struct table){ 0 };
	return err;
}

int diagnoser__look(struct diagnoser *diagnoser, struct store *store, uint64_t now_ns,
		    struct diagnosis *out)
{
	bool final;
	int err;

	*out = (struct diagnosis){ 0 };
	if (diagnoser->history && history__is_full(diagnoser->history))
		forget(diagnoser);
	diagnoser->history = diagnoser->history ?: history__new();
	diagnoser->now_ns = now_ns;
	err = diagnoser->history ? catch_up(diagnoser, store) : -ENOMEM;
	if (err) {
		forget(diagnoser);
		return err;
	}
	final = history__has_ended(diagnoser->history, true);
	if (final || !history__is_stale(diagnoser->history, now_ns))
		return history__examine(diagnoser->history, diagnoser->options, final, out);
	verdict__set(&out->verdict, VERDICT_TOO_LITTLE_EVIDENCE,
		     "No agent has reported on the job for %s.",
		     phrase__duration((double)(now_ns - diagnoser->history->front_ns)).text);
	return 0;
}
