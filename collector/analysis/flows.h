/*
 * flows.h - joins the launches of a timeline's process to their device work, and gives each pair an
 * id for its arrow.
 */
#ifndef LOCKSTEP_FLOWS_H
#define LOCKSTEP_FLOWS_H

#include "collector/analysis/timeline.h"

/* The correlation as an id that no other process uses and that a double holds exactly. */
uint64_t timeline_process__flow(const struct timeline_process *process, uint64_t correlation);
/* Of equal entries, always the same one; or NULL. */
const uint64_t *correlations__find(const struct correlations *list, uint64_t id);
bool correlations__has(const struct correlations *correlations, uint64_t correlation);

/* While the timeline loads. Any event may have a correlation, such as a synchronisation. */
void timeline_process__note_correlation(struct timeline_process *process, const Wire__Event *event);
int timeline_process__add_launch(struct timeline_process *process,
				 const Wire__Event *event); /* 0 or -ENOMEM */
/* After the last event. Counts those without a partner, and returns how many ids it takes. */
uint64_t timeline_process__join(struct timeline_process *process);

#endif
