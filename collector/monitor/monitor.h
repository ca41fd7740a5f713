/*
 * monitor.h - diagnoses the active jobs again and again, on a thread and with store handles of its
 * own, so that ingestion never waits for it. Of several collectors, one has a job at a time.
 */
#ifndef LOCKSTEP_MONITOR_H
#define LOCKSTEP_MONITOR_H

#include "collector/monitor/docket.h"
#include "collector/monitor/webhook.h"

/* monitor__stop() takes about this long at most for the last look, and for the rest. */
#define MONITOR_LAST_PASS_S 20
#define MONITOR_STOP_S 4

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

/*
 * The services and the counters must outlive it. With options->off, *out is NULL, which the other
 * functions accept. Returns 0, or logs the cause and returns -errno.
 */
int monitor__start(const struct monitor_options *options, const struct api_services *services,
		   struct monitor_counters *counters, struct monitor **out);
/* Ingestion has nothing waiting. Until it says so, a job's silence may be the collector's own. */
void monitor__note_caught_up(struct monitor *monitor);
/* `complete`: all that agents sent is stored, so the jobs get a last look. Frees it. */
void monitor__stop(struct monitor *monitor, bool complete);

#endif
