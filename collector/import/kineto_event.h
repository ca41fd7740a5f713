/* kineto_event.h - what one JSON object of the event array means. For kineto.c. */
#ifndef LOCKSTEP_IMPORT_KINETO_EVENT_H
#define LOCKSTEP_IMPORT_KINETO_EVENT_H

#include "collector/import/kineto.h"

/* The members that matter, as JSON text. */
struct kineto_event {
	const struct scan_value *whole;
	struct slice phase, category, name, pid, tid, ts, dur, args;
	struct slice label; /* args.name, of a metadata event */
	struct slice device, context, stream, correlation, grid, block, shared, registers, bytes;
	struct slice graph, calls;
};

void kineto_event__read(const struct scan_value *value, struct kineto_event *out);
char kineto_event__phase(const struct kineto_event *event);
/* Whether it is an arrow from a launch to its device work, which the correlations repeat. */
bool kineto_event__is_launch_flow(const struct kineto_event *event);

/* A pid or tid as a number. Sets *is_text if it is not one. */
uint32_t kineto_event__id(struct slice id, bool *is_text);

/* Fills all of a zeroed record but its times and sizes. `is_range` says that it has a duration. */
void kineto_event__describe(const struct kineto_event *event, bool is_range,
			    struct kineto_record *record);
/* Writes the detail and sets its size. Returns false if the args had to be left out. */
bool kineto_event__write_detail(const struct kineto_event *event, struct kineto_record *record,
				char out[static KINETO_MAX_DETAIL_BYTES]);

#endif
