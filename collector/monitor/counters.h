/* counters.h - what the monitor has done since the collector started. Any thread may read them. */
#ifndef LOCKSTEP_MONITOR_COUNTERS_H
#define LOCKSTEP_MONITOR_COUNTERS_H

#include <stdint.h>

struct monitor_counters {
	_Atomic uint64_t looks, failed_looks;
	_Atomic uint64_t alerts_sent, alerts_retried, alerts_dropped;
};

#endif
