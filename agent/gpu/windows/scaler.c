#include "agent/gpu/windows/scaler.h"

#include <errno.h>

#include "common/macros.h"

#define MAX_EVENTS (1 << 17)

int scaler__add(struct scaler *scaler, const struct gpu_event *event, double weight)
{
	if (scaler->events.count >= MAX_EVENTS || vector__push(&scaler->events, *event))
		return -ENOMEM;
	scaler->events.items[scaler->events.count - 1].event.weight = weight;
	event__hold(&event->event);
	return 0;
}

void scaler__clear(struct scaler *scaler)
{
	vector__each(item, &scaler->events)
		event__drop(&item->event);
	vector__free(&scaler->events);
}

static int compare_groups(const void *left, const void *right)
{
	const struct event *a = &((const struct gpu_event *)left)->event;
	const struct event *b = &((const struct gpu_event *)right)->event;

	if (a->thread != b->thread)
		return COMPARE((uintptr_t)a->thread, (uintptr_t)b->thread);
	if (a->kind != b->kind)
		return COMPARE(a->kind, b->kind);
	return COMPARE((uintptr_t)a->name, (uintptr_t)b->name);
}

/* What a profile adds up: launches by number, the rest by time. */
static double value_of(const struct event *event)
{
	return event->weight *
	       (event->kind == WIRE__KIND__KIND_LAUNCH ? 1 : (double)event->duration_ns);
}

static double stack_weight_of(const struct gpu_event *item)
{
	return item->event.stack ? item->stack_weight : 0;
}

static void scale_group(const struct gpu_event *items, size_t count, double scale,
			gpu_event_sink sink, void *context)
{
	double all = 0, with_stacks = 0;

	for (size_t i = 0; i < count; i++) {
		all += value_of(&items[i].event);
		with_stacks += value_of(&items[i].event) * stack_weight_of(&items[i]);
	}
	for (size_t i = 0; i < count; i++) {
		struct gpu_event item = items[i];

		item.event.flags = EVENT_PROFILE_ONLY;
		item.event.weight *= scale;
		if (with_stacks > 0)
			item.event.weight *= stack_weight_of(&item) * all / with_stacks;
		if (item.event.weight > 0)
			sink(context, &item);
	}
}

void scaler__release(struct scaler *scaler, double scale, gpu_event_sink sink, void *context)
{
	struct gpu_event *items = scaler->events.items;
	size_t count = scaler->events.count;

	if (count)
		qsort(items, count, sizeof(*items), compare_groups);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && !compare_groups(&items[first], &items[end]))
			end++;
		scale_group(items + first, end - first, scale, sink, context);
	}
	scaler__clear(scaler);
}
