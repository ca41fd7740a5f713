#include "collector/export/trace/layout.h"

#include <errno.h>
#include <stdbool.h>

#include "common/macros.h"

/* A slice that fits none of this many lanes gets a new one. */
#define LANES_SEARCHED 256

struct open_slice {
	struct layout_slice slice;
	bool waits; /* it has a turn */
};

struct lane {
	VECTOR(struct open_slice) open; /* outermost first */
	struct layout_slice closed;     /* the latest end; of equal ones, the last in the stream */
};

struct lanes {
	struct lane searched[LANES_SEARCHED];
	uint32_t used, turns;
};

void trace_layout__clear(struct trace_layout *layout)
{
	vector__each(track, &layout->open)
		vector__free(&(*track)->slices);
	vector__free(&layout->open);
	vector__free(&layout->placements);
}

int trace_layout__add(struct trace_layout *layout, struct layout_track *track, uint64_t start_ns,
		      uint64_t end_ns)
{
	if (!track->slices.count && vector__push(&layout->open, track))
		return -ENOMEM;
	return vector__push(&track->slices,
			    (struct layout_slice){ start_ns, end_ns, layout->added++ });
}

static bool fits(struct lane *lane, const struct layout_slice *slice)
{
	for (; lane->open.count; lane->open.count--) {
		const struct layout_slice *top = &lane->open.items[lane->open.count - 1].slice;

		if (top->end_ns > slice->start_ns)
			return top->end_ns >= slice->end_ns;
		if (top->end_ns > lane->closed.end_ns || top->number > lane->closed.number)
			lane->closed = *top;
	}
	return true;
}

static bool must_wait(const struct lane *lane, const struct layout_slice *slice)
{
	const struct open_slice *parent =
		lane->open.count ? &lane->open.items[lane->open.count - 1] : NULL;

	if (parent && parent->slice.start_ns == slice->start_ns)
		return parent->waits || parent->slice.number > slice->number;
	return lane->closed.end_ns == slice->start_ns && lane->closed.number > slice->number;
}

static int place(struct trace_layout *layout, struct lanes *lanes, const struct layout_slice *slice)
{
	struct placement placement = { .number = slice->number };

	while (placement.lane < LANES_SEARCHED && !fits(&lanes->searched[placement.lane], slice))
		placement.lane++;
	if (placement.lane < LANES_SEARCHED) {
		struct lane *lane = &lanes->searched[placement.lane];
		struct open_slice open = { *slice, must_wait(lane, slice) };

		placement.turn = open.waits ? ++lanes->turns : 0;
		if (vector__push(&lane->open, open))
			return -ENOMEM;
	} else {
		placement.lane = lanes->used;
	}
	lanes->used = MAX(lanes->used, placement.lane + 1);
	return placement.lane || placement.turn ? vector__push(&layout->placements, placement) : 0;
}

static int compare_slices(const void *left, const void *right)
{
	const struct layout_slice *a = left, *b = right;
	int by_time = COMPARE(a->start_ns, b->start_ns) ?: COMPARE(b->end_ns, a->end_ns);

	return by_time ?: COMPARE(a->number, b->number);
}

static int settle_track(struct trace_layout *layout, struct layout_track *track)
{
	struct lanes lanes = { 0 };
	int err = 0;

	qsort(track->slices.items, track->slices.count, sizeof(struct layout_slice),
	      compare_slices);
	vector__each(slice, &track->slices)
		err = err ?: place(layout, &lanes, slice);
	for (size_t i = 0; i < MIN(lanes.used, LANES_SEARCHED); i++)
		vector__free(&lanes.searched[i].open);
	return err;
}

static int compare_placements(const void *left, const void *right)
{
	return COMPARE(((const struct placement *)left)->number,
		       ((const struct placement *)right)->number);
}

int trace_layout__settle(struct trace_layout *layout)
{
	int err = 0;

	vector__each(track, &layout->open) {
		err = err ?: settle_track(layout, *track);
		vector__free(&(*track)->slices);
	}
	layout->open.count = 0;
	if (layout->placements.count > layout->settled)
		qsort(layout->placements.items + layout->settled,
		      layout->placements.count - layout->settled, sizeof(struct placement),
		      compare_placements);
	layout->settled = layout->placements.count;
	return err;
}

struct placement trace_layout__take(struct trace_layout *layout)
{
	uint64_t number = layout->taken++;

	if (layout->next < layout->placements.count &&
	    layout->placements.items[layout->next].number == number)
		return layout->placements.items[layout->next++];
	return (struct placement){ .number = number };
}
