/*
 * ledger.h - accounts for one process's traced time, and records its events with the right weight.
 *
 * In a capture each event counts once. An always-on window stands for all the time from the last
 * accounted moment to the interval of the next window, or to the process's end, so its events wait
 * here until that time is known.
 */
#ifndef LOCKSTEP_LEDGER_H
#define LOCKSTEP_LEDGER_H

#include "agent/gpu/windows/contention.h"
#include "agent/gpu/windows/extent.h"
#include "agent/gpu/windows/scaler.h"
#include "agent/processes/resolver.h"

#define LEDGER_PAST_WINDOWS 256

/* A window that is settled, for the calls that outlast it. */
struct past_window {
	struct window_plan plan;
	uint64_t opened_ns, settled_ns;
	double scale;
};

/* Set the first three fields and accounted_ns, and zero the rest. */
struct ledger {
	struct pool *pool;
	struct recorder *recorder;
	struct process *process;
	uint64_t accounted_ns;

	bool was_forked; /* and so has its driver from its parent */
	bool uses_gpu;   /* as far as is known */
	bool scaling;    /* events belong to a window */
	struct scaler scaler;
	struct window_plan plan;
	uint64_t opened_ns;
	struct window_extent extent;
	Wire__GpuDetail window_detail;
	struct contention contention;
	uint32_t launcher_tid, launcher_lead; /* the thread that launches most, by a running vote */

	struct past_window past[LEDGER_PAST_WINDOWS];
	size_t past_count; /* of all time */
};

/* A gpu_event_sink, whose context is the ledger. */
void ledger__add(void *context, const struct gpu_event *event);

/*
 * Whether it only seems to have the driver by way of its parent, as a data loader's worker does.
 * Its windows count towards no coverage.
 */
bool ledger__is_bystander(const struct ledger *ledger);

void ledger__open_window(struct ledger *ledger, const struct window_plan *plan, uint64_t now_ns);
/* Says when it really traced. A window that never gets here stands for nothing. */
void ledger__close_window(struct ledger *ledger, struct window_extent extent,
			  Wire__GpuDetail detail);
/* Records the last window as standing for the time up to until_ns. */
void ledger__settle(struct ledger *ledger, uint64_t until_ns);
/* Records that all launches were traced from the last accounted moment up to until_ns. */
void ledger__cover(struct ledger *ledger, uint64_t until_ns, Wire__GpuDetail detail);

#endif
