#include "agent/profiles/whole_run.h"

#include <errno.h>

#include "agent/profiles/recording.h"
#include "common/clock.h"

/* The same on every node, so that the collector merges their timelines of one job. */
#define CAPTURE_ID "run"

struct whole_run {
	struct recording *recording;
	bool finished;
};

static void on_event(void *context, const struct event *event)
{
	struct whole_run *run = context;

	if (!run->finished && !(event->flags & EVENT_PROFILE_ONLY))
		recording__add(run->recording, event);
}

static void on_loss(void *context, const char *job, enum loss loss, uint64_t count)
{
	struct whole_run *run = context;

	if (!run->finished)
		recording__lose(run->recording, job, loss, count);
}

static void flush(void *context, uint64_t now_ns)
{
	struct whole_run *run = context;

	recording__flush(run->recording, now_ns);
}

int whole_run__new(const struct pipeline_parts *parts, struct whole_run **out)
{
	struct whole_run *run = calloc(1, sizeof(*run));
	struct recorder_listener listener = { on_event, on_loss, run };
	struct loop_module module = { .flush = flush, .context = run };

	*out = run;
	if (!run)
		return -ENOMEM;
	run->recording =
		recording__new(parts->pool, parts->outbox, CAPTURE_ID, clock__monotonic_ns());
	if (!run->recording)
		return -ENOMEM;
	return recorder__listen(parts->recorder, &listener) ?: loop__add(parts->loop, &module);
}

void whole_run__finish(struct whole_run *run, uint64_t end_ns)
{
	if (!run)
		return;
	run->finished = true;
	recording__finish(run->recording, end_ns);
}

void whole_run__free(struct whole_run *run)
{
	if (!run)
		return;
	recording__free(run->recording);
	free(run);
}
