/* rulings.h - the collector's two decisions about an open capture. No I/O and no clock. */
#ifndef LOCKSTEP_RULINGS_H
#define LOCKSTEP_RULINGS_H

#include "collector/coordination/dossier.h"

struct ruling_clock {
	uint64_t now_ns;
	uint64_t listening_ns; /* since when statuses could arrive; earlier silence is no sign */
	uint64_t patience_ns;  /* for anything that is due */
};

/* The `assign` request, if the capture needs one and it is time. Otherwise NULL. */
json_t *ruling__assignment(const struct dossier *dossier, const struct ruling_clock *clock);
/* Whether no node is worth waiting for any longer. */
bool ruling__closes(const struct dossier *dossier, const struct ruling_clock *clock);

#endif
