#include "agent/captures/history.h"

#include <stdlib.h>
#include <string.h>

#include "common/request.h"

/* A request may take a little while to arrive. */
#define KEEP_NS (REQUEST_MAX_AGO_NS + 5 * NS_PER_S)
#define FIRST_CAPACITY 256

enum lane_id {
	LANE_SAMPLES,
	LANE_WAITS,
	LANE_STEPS,
	LANE_ACTIONS,
	LANE_GPU,
	LANE_DEVICES,
	LANE_COLLECTIVES,
	LANE_COUNT,
};

/* Powers of two. Full, they take 11 MB, and their stacks about as much again. */
static const struct {
	const char *name;
	size_t limit;
} kinds[LANE_COUNT] = {
	[LANE_SAMPLES] = { "CPU samples", 16384 },
	[LANE_WAITS] = { "waits", 8192 },
	[LANE_STEPS] = { "steps", 8192 },
	[LANE_ACTIONS] = { "actions", 8192 },
	[LANE_GPU] = { "GPU events", 32768 },
	[LANE_DEVICES] = { "device readings", 8192 },
	[LANE_COLLECTIVES] = { "collectives", 8192 },
};

/* A ring that grows up to its limit. */
struct lane {
	struct event *events;
	size_t capacity, first, count;
	uint64_t lost_until_ns;
};

struct history {
	struct lane lanes[LANE_COUNT];
};

struct history *history__new(void)
{
	return calloc(1, sizeof(struct history));
}

static struct event *at(const struct lane *lane, size_t index)
{
	return &lane->events[(lane->first + index) & (lane->capacity - 1)];
}

static uint64_t end_of(const struct event *event)
{
	return event->start_ns + event->duration_ns;
}

static void drop_oldest(struct lane *lane)
{
	event__drop(at(lane, 0));
	lane->first++;
	lane->count--;
}

void history__trim(struct history *history, uint64_t now_ns)
{
	for (struct lane *lane = history->lanes; lane < history->lanes + LANE_COUNT; lane++) {
		while (lane->count && end_of(at(lane, 0)) + KEEP_NS < now_ns)
			drop_oldest(lane);
		if (!lane->count) {
			free(lane->events);
			*lane = (struct lane){ .lost_until_ns = lane->lost_until_ns };
		}
	}
}

static void lose_oldest(struct lane *lane)
{
	if (end_of(at(lane, 0)) > lane->lost_until_ns)
		lane->lost_until_ns = end_of(at(lane, 0));
	drop_oldest(lane);
}

void history__shed(struct history *history)
{
	for (struct lane *lane = history->lanes; lane < history->lanes + LANE_COUNT; lane++)
		while (lane->count)
			lose_oldest(lane);
	history__trim(history, 0);
}

void history__free(struct history *history)
{
	for (int i = 0; history && i < LANE_COUNT; i++) {
		while (history->lanes[i].count)
			drop_oldest(&history->lanes[i]);
		free(history->lanes[i].events);
	}
	free(history);
}

/* LANE_COUNT for what only a running capture has use for. */
static enum lane_id lane_of(const struct event *event)
{
	switch (event->kind) {
	case WIRE__KIND__KIND_SAMPLE:
		return event->flags & EVENT_TIMELINE_ONLY ? LANE_COUNT : LANE_SAMPLES;
	case WIRE__KIND__KIND_BLOCKED:
	case WIRE__KIND__KIND_RUNNABLE:
		return LANE_WAITS;
	case WIRE__KIND__KIND_COLLECTIVE:
		return LANE_COLLECTIVES;
	case WIRE__KIND__KIND_STEP:
		return LANE_STEPS;
	case WIRE__KIND__KIND_ACTION:
		return LANE_ACTIONS;
	case WIRE__KIND__KIND_GAUGE:
	case WIRE__KIND__KIND_XID:
		return LANE_DEVICES;
	case WIRE__KIND__KIND_OPERATOR:
	case WIRE__KIND__KIND_METADATA:
	case WIRE__KIND__KIND_THREAD:
	case WIRE__KIND__KIND_PAUSE:
	case WIRE__KIND__KIND_WARNING:
	case WIRE__KIND__KIND_DEVICE_PROPERTIES:
		return LANE_COUNT;
	default:
		return LANE_GPU;
	}
}

static void grow(struct lane *lane)
{
	size_t capacity = lane->capacity ? lane->capacity * 2 : FIRST_CAPACITY;
	struct event *events = calloc(capacity, sizeof(*events));

	if (!events)
		return;
	for (size_t i = 0; i < lane->count; i++)
		events[i] = *at(lane, i);
	free(lane->events);
	lane->events = events;
	lane->capacity = capacity;
	lane->first = 0;
}

void history__add(struct history *history, const struct event *event)
{
	enum lane_id id = lane_of(event);
	struct lane *lane = &history->lanes[id];

	if (id == LANE_COUNT)
		return;
	if (lane->count == lane->capacity && lane->capacity < kinds[id].limit)
		grow(lane);
	if (!lane->capacity) {
		lane->lost_until_ns = end_of(event);
		return;
	}
	if (lane->count == lane->capacity)
		lose_oldest(lane);
	*at(lane, lane->count++) = *event;
	event__hold(event);
}

void history__visit(const struct history *history, uint64_t since_ns,
		    void (*visit)(void *context, const struct event *event), void *context)
{
	for (const struct lane *lane = history->lanes; lane < history->lanes + LANE_COUNT; lane++)
		for (size_t i = 0; i < lane->count; i++)
			if (end_of(at(lane, i)) >= since_ns)
				visit(context, at(lane, i));
}

void history__visit_gaps(const struct history *history, uint64_t since_ns,
			 void (*visit)(void *context, const char *lane, uint64_t until_ns),
			 void *context)
{
	for (int i = 0; i < LANE_COUNT; i++)
		if (history->lanes[i].lost_until_ns > since_ns)
			visit(context, kinds[i].name, history->lanes[i].lost_until_ns);
}
