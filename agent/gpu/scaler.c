#include "agent/gpu/scaler.h"

#include <errno.h>

#include "common/macros.h"

#define MAX_EVENTS (1 << 17)
/* Beyond this share, a small error in the cost would make a large one in the result. */
#define MAX_COST_SHARE 0.75

int scaler__add(struct scaler *scaler, const struct gpu_event *event)
{
	if (scaler->events.count >= MAX_EVENTS || vector__push(&scaler->events, *event))
		return -ENOMEM;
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

/* What a profile adds up: launches by number, device work by time. */
static double value_of(const struct event *event)
{
	return event->kind == WIRE__KIND__KIND_LAUNCH ? 1 : (double)event->duration_ns;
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
		item.event.weight = scale;
		if (with_stacks > 0)
			item.event.weight *= stack_weight_of(&item) * all / with_stacks;
		if (item.event.weight > 0)
			sink(context, &item);
	}
}

static void scale_thread(const struct gpu_event *items, size_t count, double traced_ns,
			 double present_ns, gpu_event_sink sink, void *context)
{
	double cost_ns = 0, scale;

	for (size_t i = 0; i < count; i++)
		cost_ns += items[i].cost_ns;
	scale = present_ns / (traced_ns - MIN(cost_ns, traced_ns * MAX_COST_SHARE));
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && !compare_groups(&items[first], &items[end]))
			end++;
		scale_group(items + first, end - first, scale, sink, context);
	}
}

void scaler__release(struct scaler *scaler, uint64_t traced_ns, uint64_t present_ns,
		     gpu_event_sink sink, void *context)
{
	struct gpu_event *items = scaler->events.items;
	size_t count = traced_ns ? scaler->events.count : 0;

	if (count)
		qsort(items, count, sizeof(*items), compare_groups);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && items[end].event.thread == items[first].event.thread)
			end++;
		scale_thread(items + first, end - first, (double)traced_ns, (double)present_ns,
			     sink, context);
	}
	scaler__clear(scaler);
}
