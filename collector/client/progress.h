/*
 * progress.h - one line on standard error that shows how far a long command is. It appears only on
 * a terminal, and only after a moment, so quick commands and scripts never see it.
 */
#ifndef LOCKSTEP_PROGRESS_H
#define LOCKSTEP_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
	const char *label;
	uint64_t done_bytes, total_bytes, due_ns;
	bool enabled, shown;
};

/* Keeps the label, such as "importing". A total of 0 is unknown. */
struct progress progress__begin(const char *label, uint64_t total_bytes);
void progress__advance(struct progress *progress, uint64_t bytes);
/* Erases the line. Call it before printing anything else, and at the end. */
void progress__hide(struct progress *progress);

#endif
