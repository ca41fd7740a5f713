/* extent.h - when a window really traced, and by how much its events must be scaled. Pure. */
#ifndef LOCKSTEP_EXTENT_H
#define LOCKSTEP_EXTENT_H

#include "agent/gpu/windows/governor.h"

struct window_extent {
	uint64_t start_ns, end_ns; /* it may have been noticed to end only later */
	uint64_t lag_ns;           /* the most that it took from one thread */
	bool is_cut;               /* by its limit */
};

/* The workload's own time that it saw. 0 if it never started. */
uint64_t window_extent__traced_ns(const struct window_extent *extent,
				  const struct window_plan *plan);
/* The factor that makes it stand for `present_ns`, of which it is a part. */
double window_extent__scale(const struct window_extent *extent, const struct window_plan *plan,
			    uint64_t present_ns);

#endif
