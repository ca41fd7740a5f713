#include "agent/marks/feed.h"

#include <string.h>

#include "common/clock.h"
#include "common/macros.h"

/* About a ring's worth. With more waiting, the ring is left to fill. */
#define MAX_EVENTS 65536
#define MAX_RUNS 64
#define TEXT_BYTES (MARKS_MAX_TEXT_BYTES + 2)
/* A later time is not from our clock. */
#define MAX_AHEAD_NS (60 * NS_PER_S)
#define MAX_SUM_COUNT (1ULL << 53)

void feed__release(struct feed *feed)
{
	vector__each(event, &feed->events)
		event__drop(event);
	vector__each(entry, &feed->metadata) {
		pool__drop(entry->key);
		pool__drop(entry->value);
	}
	vector__free(&feed->events);
	vector__free(&feed->metadata);
	vector__free(&feed->runs);
	actions__release(&feed->actions);
	workload_names__release(&feed->names);
	free(feed->text);
}

static void queue(void *context, const struct event *event)
{
	struct feed *feed = context;

	if (vector__push(&feed->events, *event))
		tally__add(&feed->losses, LOSS_EVENTS_DROPPED, 1);
	else
		event__hold(event);
}

static const char *action_name(struct feed *feed, const struct mark *mark)
{
	return workload_names__text(&feed->names, mark->name)
		       ?: pool__string(feed->names.pool, "[unnamed]");
}

static struct event event_of(struct feed *feed, const struct mark *mark, Wire__Kind kind)
{
	return (struct event){ .kind = kind,
			       .thread = workload_names__thread(&feed->names, mark->tid),
			       .name = kind == WIRE__KIND__KIND_ACTION ? action_name(feed, mark)
								       : NULL,
			       .start_ns = mark->start_ns,
			       .duration_ns = mark->end_ns - mark->start_ns };
}

static bool take_sum(struct feed *feed, const struct mark *mark, Wire__Kind kind)
{
	struct event event = event_of(feed, mark, kind);

	if (!mark->number || mark->number > MAX_SUM_COUNT)
		return false;
	/* Means are whole nanoseconds, so two parts are needed for the exact time. */
	for (int longer = 0; longer < 2; longer++) {
		uint64_t rest = mark->end_ns % mark->number;

		event.flags = EVENT_PROFILE_ONLY;
		event.weight = (double)(longer ? rest : mark->number - rest);
		event.duration_ns = mark->end_ns / mark->number + longer;
		if (event.weight > 0)
			queue(feed, &event);
	}
	tally__add(&feed->losses, LOSS_MARKS_SUMMED, mark->number);
	return true;
}

static bool is_span(const struct feed *feed, const struct mark *mark)
{
	return mark->start_ns <= mark->end_ns && mark->end_ns <= feed->read_ns + MAX_AHEAD_NS;
}

static bool take_step(struct feed *feed, const struct mark *mark)
{
	struct event event = event_of(feed, mark, WIRE__KIND__KIND_STEP);

	if (!is_span(feed, mark) || mark->number > MAX_SUM_COUNT)
		return false;
	event.number = (int64_t)mark->number;
	queue(feed, &event);
	return true;
}

static bool take_begin(struct feed *feed, const struct mark *mark)
{
	struct action action = { mark->number, mark->start_ns,
				 workload_names__thread(&feed->names, mark->tid),
				 action_name(feed, mark) };

	if (mark->start_ns > feed->read_ns + MAX_AHEAD_NS || !action.thread)
		return false;
	actions__begin(&feed->actions, &action);
	return true;
}

static bool take_end(struct feed *feed, const struct mark *mark)
{
	struct event event = event_of(feed, mark, WIRE__KIND__KIND_ACTION);

	if (!is_span(feed, mark))
		return false;
	actions__end(&feed->actions, mark->number, mark->end_ns);
	if (mark->record.kind == MARK_END)
		queue(feed, &event);
	return true;
}

/* Adds the record's piece to the text. Returns false if it does not belong there. */
static bool gather_text(struct feed *feed, const struct mark *mark)
{
	uint64_t offset = mark->record.kind == MARK_TEXT ? mark->number
							 : mark->text_bytes - mark->piece_bytes;
	bool fits = mark->piece_bytes <= mark->record.size - sizeof(*mark) &&
		    (!offset || offset == feed->text_bytes) &&
		    offset + mark->piece_bytes <= TEXT_BYTES;

	if (!feed->text)
		feed->text = malloc(TEXT_BYTES + 2);
	feed->text_bytes = 0;
	if (!fits || !feed->text)
		return false;
	memcpy(feed->text + offset, mark + 1, mark->piece_bytes);
	feed->text_bytes = offset + mark->piece_bytes;
	memset(feed->text + feed->text_bytes, 0, 2);
	return true;
}

static const char *first_text(const struct feed *feed)
{
	return pool__string(feed->names.pool, feed->text);
}

static const char *second_text(const struct feed *feed)
{
	return pool__string(feed->names.pool, feed->text + strlen(feed->text) + 1);
}

static bool take_metadata(struct feed *feed)
{
	struct feed_entry new = { first_text(feed), second_text(feed) };

	vector__each(entry, &feed->metadata) {
		if (entry->key == new.key) {
			pool__hold(new.value);
			pool__drop(entry->value);
			entry->value = new.value;
			return true;
		}
	}
	if (!new.key || feed->metadata.count >= MARKS_MAX_METADATA ||
	    vector__push(&feed->metadata, new))
		return false;
	pool__hold(new.key);
	pool__hold(new.value);
	return true;
}

static bool take_run(struct feed *feed, const struct mark *mark)
{
	struct run_mark run = { .start_ns = mark->start_ns,
				.end_ns = mark->end_ns,
				.serial = (uint32_t)mark->number,
				.options = mark->name,
				.active = mark->record.kind == MARK_START };

	snprintf(run.key, sizeof(run.key), "%s", feed->text);
	if (!is_span(feed, mark))
		return false;
	/* The values may change before the capture is finished. */
	if (!run.active && feed->runs.count < MAX_RUNS)
		feed__visit_metadata(feed, run.end_ns, queue, feed);
	if (feed->runs.count >= MAX_RUNS || vector__push(&feed->runs, run))
		tally__add(&feed->losses, LOSS_MARKS_DROPPED, 1);
	return true;
}

static bool take_remark(struct feed *feed, const struct mark *mark, Wire__Kind kind)
{
	struct event event = event_of(feed, mark, kind);

	if (!is_span(feed, mark))
		return false;
	event.flags = EVENT_TIMELINE_ONLY;
	event.name = first_text(feed);
	event.detail = second_text(feed);
	if (kind == WIRE__KIND__KIND_OPERATOR)
		feed->last_operator_ns = MAX(feed->last_operator_ns, mark->end_ns);
	queue(feed, &event);
	return true;
}

static bool take_mark(struct feed *feed, const struct mark *mark)
{
	switch (mark->record.kind) {
	case MARK_STEP:
		return take_step(feed, mark);
	case MARK_BEGIN:
		return take_begin(feed, mark);
	case MARK_END:
	case MARK_CANCEL:
		return take_end(feed, mark);
	case MARK_STEP_SUM:
		return take_sum(feed, mark, WIRE__KIND__KIND_STEP);
	case MARK_ACTION_SUM:
		return take_sum(feed, mark, WIRE__KIND__KIND_ACTION);
	case MARK_RESET:
		actions__end_all(&feed->actions, MIN(mark->start_ns, feed->read_ns + MAX_AHEAD_NS));
		return true;
	case MARK_START:
	case MARK_STOP:
		return gather_text(feed, mark) && take_run(feed, mark);
	case MARK_METADATA:
		return gather_text(feed, mark) && take_metadata(feed);
	case MARK_OPERATOR:
		return gather_text(feed, mark) &&
		       take_remark(feed, mark, WIRE__KIND__KIND_OPERATOR);
	case MARK_WARNING:
		return gather_text(feed, mark) && take_remark(feed, mark, WIRE__KIND__KIND_WARNING);
	case MARK_OPERATORS_BEGIN:
		feed->operators_ns = mark->start_ns;
		feed->operators_step = mark->number;
		return true;
	case MARK_TEXT:
		return gather_text(feed, mark);
	default:
		return true; /* from a newer library */
	}
}

void feed__take(void *feed, const struct ring_record *record)
{
	if (record->size < sizeof(struct mark) || !take_mark(feed, (const struct mark *)record))
		tally__add(&((struct feed *)feed)->losses, LOSS_MARKS_DAMAGED, 1);
}

void feed__read(struct feed *feed, struct ring_reader *ring, bool writer_gone)
{
	int skipped;

	if (feed->damaged || feed->events.count >= MAX_EVENTS)
		return;
	feed->read_ns = clock__monotonic_ns();
	skipped = ring_reader__drain(ring, writer_gone, feed__take, feed);
	feed->damaged = skipped < 0;
	if (feed->damaged)
		actions__end_all(&feed->actions, feed->read_ns);
	if (skipped)
		tally__add(&feed->losses, LOSS_MARKS_DAMAGED,
			   feed->damaged ? LOSS_UNKNOWN : (uint64_t)skipped);
}

void feed__deliver(struct feed *feed, struct recorder *recorder)
{
	const struct subject *subject = feed->names.process->subject;

	vector__each(event, &feed->events) {
		recorder__add(recorder, event);
		event__drop(event);
	}
	if (!feed->events.count)
		vector__free(&feed->events);
	feed->events.count = 0;
	if (tally__is_empty(&feed->losses))
		return;
	for (int loss = 0; loss < LOSS_COUNT; loss++) {
		recorder__lose(recorder, subject, loss, feed->losses.counts[loss]);
		if (feed->losses.unknown[loss])
			recorder__lose(recorder, subject, loss, LOSS_UNKNOWN);
	}
	feed->losses = (struct tally){ 0 };
}

void feed__visit_metadata(struct feed *feed, uint64_t end_ns, event_visitor visit, void *context)
{
	const struct thread *whole = workload_names__thread(&feed->names, 0);

	vector__each(entry, &feed->metadata)
		if (whole && end_ns)
			visit(context, &(struct event){ .kind = WIRE__KIND__KIND_METADATA,
							.flags = EVENT_TIMELINE_ONLY,
							.thread = whole,
							.name = entry->key,
							.detail = entry->value,
							.start_ns = end_ns - 1,
							.duration_ns = 1 });
}

void feed__visit_open(const struct feed *feed, uint64_t end_ns, event_visitor visit, void *context)
{
	vector__each(action, &feed->actions.open)
		if (action->start_ns < end_ns)
			visit(context, &(struct event){ .kind = WIRE__KIND__KIND_ACTION,
							.flags = EVENT_TIMELINE_ONLY,
							.thread = action->thread,
							.name = action->name,
							.start_ns = action->start_ns,
							.duration_ns = end_ns - action->start_ns });
}
