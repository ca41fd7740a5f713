/* chrome_events.h - the syntax of Chrome's trace events, for chrome.c. */
#ifndef LOCKSTEP_CHROME_EVENTS_H
#define LOCKSTEP_CHROME_EVENTS_H

#include "collector/export/trace/format.h"

struct chrome_state {
	uint64_t base_ns;
	struct table stack_frames;
	struct table stacks;
	bool describes_last; /* the names of tracks wait in `descriptions` */
	struct bytes descriptions;
	bool any_event, any_argument;
};

void chrome__string(struct bytes *out, const char *text); /* valid UTF-8 */

/* As in struct trace_format. */
void chrome__process(struct trace_file *file, const struct trace_track *process, const char *label);
void chrome__track(struct trace_file *file, const struct trace_track *track);
void chrome__open(struct trace_file *file, const struct trace_event *event);
void chrome__argument(struct trace_file *file, const struct trace_event *event, const char *key,
		      struct trace_value value);
void chrome__close(struct trace_file *file, const struct trace_event *event);
void chrome__end(struct trace_file *file);
void chrome__clear(struct trace_file *file);

#endif
