/*
 * ledger.h - accounts for one process's traced time, and records its events with the right weight.
 *
 * In a capture each event counts once. An always-on window stands for all the time from the last
 * accounted moment to the interval of the next window, or to the process's end, so its events wait
 * here until that time is known.
 */
#ifndef LOCKSTEP_LEDGER_H
#define LOCKSTEP_LEDGER_H

#include "agent/gpu/scaler.h"
#include "agent/processes/resolver.h"

/* Set the first three fields and accounted_ns, and zero the rest. */
struct ledger {
	struct pool *pool;
	struct recorder *recorder;
	struct process *process;
	uint64_t accounted_ns;

	bool scaling; /* events belong to a window */
	struct scaler scaler;
	uint64_t launches; /* in the window */
	uint64_t window_start_ns, window_end_ns;
	Wire__GpuDetail window_detail;
};

/* A gpu_event_sink, whose context is the ledger. */
void ledger__add(void *context, const struct gpu_event *event);

void ledger__open_window(struct ledger *ledger);
/* Says when it really traced. A window that never gets here stands for nothing. */
void ledger__close_window(struct ledger *ledger, uint64_t start_ns, uint64_t end_ns,
			  Wire__GpuDetail detail);
/* Records the last window as standing for the time up to until_ns. */
void ledger__settle(struct ledger *ledger, uint64_t until_ns);
/* Records that all launches were traced from the last accounted moment up to until_ns. */
void ledger__cover(struct ledger *ledger, uint64_t until_ns, Wire__GpuDetail detail);

#endif
