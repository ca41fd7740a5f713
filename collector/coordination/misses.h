/* misses.h - what a capture that is over should have had and has not, and why. */
#ifndef LOCKSTEP_MISSES_H
#define LOCKSTEP_MISSES_H

#include "collector/coordination/dossier.h"

/*
 * A list of {node, ranks, pids, code, reason, message}, each with those of the first three that
 * apply. While the capture is open it has only refusals and failures. NULL for lack of memory.
 */
json_t *misses__list(const struct dossier *dossier, bool over);

#endif
