/*
 * monitor.h - diagnoses the active jobs again and again, on a thread and with store handles of its
 * own, so that ingestion never waits for it. Of several collectors, one has a job at a time.
 */
#ifndef LOCKSTEP_MONITOR_H
#define LOCKSTEP_MONITOR_H

#include "collector/monitor/review.h"
#include "collector/monitor/webhook.h"

struct monitor;

struct monitor_options {
	bool off;
	uint64_t interval_ns;
	struct diagnosis_options diagnosis;
	uint64_t close_after_ns;
	struct trigger_limits limits;
	const char *webhook;
};

extern const struct option_row monitor_option_rows[];

struct monitor_counters {
	uint64_t looks, failed_looks;
	struct webhook_counters alerts;
};

/*
 * `services` must outlive it. With options->off, *out is NULL, which the other functions accept.
 * Returns 0, or logs the cause and returns -errno.
 */
int monitor__start(const struct monitor_options *options, const struct api_services *services,
		   struct monitor **out);
/* Ingestion has nothing waiting. Until it says so, a job's silence may be the collector's own. */
void monitor__note_caught_up(struct monitor *monitor);
struct monitor_counters monitor__counters(const struct monitor *monitor); /* any thread */
/* `complete`: all that agents sent is stored, so the jobs get a last look. Frees it. */
void monitor__stop(struct monitor *monitor, bool complete);

#endif
