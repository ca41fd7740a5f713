/* meter.h - the collector's Prometheus metrics. */
#ifndef LOCKSTEP_COLLECTOR_METER_H
#define LOCKSTEP_COLLECTOR_METER_H

#include "collector/api/api.h"
#include "collector/ingest/ingest.h"
#include "collector/monitor/counters.h"
#include "common/health.h"

/* What it points to must outlive the server. */
struct meter {
	const struct api_services *services;
	const struct ingest_counters *counters;
	const struct monitor_counters *monitor;
	int64_t max_jobs; /* that get series of their own */
};

/* --metrics-jobs, for a struct meter. */
extern const struct option_row meter_option_rows[];

/* A health_options.write_metrics whose context is a struct meter. It opens the store itself. */
int meter__write(void *context, struct metrics *metrics);

#endif
