#include "collector/client/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"

#define INTERVAL_NS (200 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

struct progress progress__begin(const char *label, uint64_t total_bytes)
{
	return (struct progress){
		.label = label,
		.total_bytes = total_bytes,
		.due_ns = clock__monotonic_ns() + INTERVAL_NS,
		.enabled = isatty(STDERR_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0,
	};
}

void progress__advance(struct progress *progress, uint64_t bytes)
{
	double done = (double)(progress->done_bytes += bytes),
	       total = (double)progress->total_bytes;

	if (!progress->enabled || clock__monotonic_ns() < progress->due_ns)
		return;
	if (total > 0 && done <= total)
		fprintf(stderr, ERASE_LINE "%s: %.0f%% (%.1f of %.1f MB)", progress->label,
			100 * done / total, done / 1e6, total / 1e6);
	else
		fprintf(stderr, ERASE_LINE "%s: %.1f MB", progress->label, done / 1e6);
	progress->shown = true;
	progress->due_ns = clock__monotonic_ns() + INTERVAL_NS;
}

void progress__hide(struct progress *progress)
{
	if (progress->shown)
		fputs(ERASE_LINE, stderr);
	progress->shown = false;
}
