#include "agent/gpu/windows/extent.h"

#include "common/macros.h"

uint64_t window_extent__traced_ns(const struct window_extent *extent,
				  const struct window_plan *plan)
{
	if (!extent->start_ns || extent->end_ns <= extent->start_ns + extent->lag_ns)
		return extent->is_cut; /* a cut one has seen something, however briefly */
	return MIN(extent->end_ns - extent->start_ns - extent->lag_ns, plan->window_ns);
}

double window_extent__scale(const struct window_extent *extent, const struct window_plan *plan,
			    uint64_t present_ns)
{
	uint64_t traced_ns = window_extent__traced_ns(extent, plan);

	if (!traced_ns)
		return 0;
	/* After a cut, the events' own weights already stand for the rest of the plan. */
	return (double)(MAX(present_ns, extent->lag_ns + traced_ns) - extent->lag_ns) /
	       (double)(extent->is_cut ? plan->window_ns : traced_ns);
}
