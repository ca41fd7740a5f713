/*
 * layout.h - viewers drop a slice that overlaps another of its track without nesting. A
 * layout sees every slice before any is written, and remembers those that need a lane beside their
 * track.
 */
#ifndef LOCKSTEP_TRACE_LAYOUT_H
#define LOCKSTEP_TRACE_LAYOUT_H

#include <stdint.h>

#include "common/vector.h"

struct layout_slice {
	uint64_t start_ns, end_ns, number;
};

/* One track's slices that have not been placed yet. */
struct layout_track {
	VECTOR(struct layout_slice) slices;
};

struct placement {
	uint64_t number;
	uint32_t lane; /* 0 is the track itself */
	/*
	 * Not 0 if the slice starts just as one that comes later in the stream ends, or inside it.
	 * A format of separate beginnings and ends must begin such slices last, in this order.
	 */
	uint32_t turn;
};

/* All zeros is an empty one. */
struct trace_layout {
	VECTOR(struct layout_track *) open;
	VECTOR(struct placement) placements; /* only those with a lane or a turn */
	uint64_t added, taken;
	size_t settled, next;
};

void trace_layout__clear(struct trace_layout *layout); /* before its tracks are freed */

/* These return 0 or -ENOMEM. */
int trace_layout__add(struct trace_layout *layout, struct layout_track *track, uint64_t start_ns,
		      uint64_t end_ns);
/* Places the slices so far and forgets them. Their tracks get no more. */
int trace_layout__settle(struct trace_layout *layout);

/* The placement of each slice in turn, in the order that they were added. */
struct placement trace_layout__take(struct trace_layout *layout);

#endif
