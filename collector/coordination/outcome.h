/* outcome.h - a capture's state as users see it. docs/formats.md lists the fields. */
#ifndef LOCKSTEP_OUTCOME_H
#define LOCKSTEP_OUTCOME_H

#include "collector/coordination/dossier.h"

#define OUTCOME_VERSION 1

/* NULL for lack of memory. */
json_t *outcome__describe(const struct dossier *dossier);

#endif
