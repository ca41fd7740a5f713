/* contrast.h - subtracts its peers' time from a rank's, to find where the two differ. */
#ifndef LOCKSTEP_DIAGNOSIS_CONTRAST_H
#define LOCKSTEP_DIAGNOSIS_CONTRAST_H

#include "collector/diagnosis/span.h"

#define CONTRAST_MAX_PEERS 16

/* A rank and some of its peers, over the span's slots from one on. */
struct comparison {
	const struct span *span;
	size_t rank, first_slot;
	size_t peers[CONTRAST_MAX_PEERS], peer_count;
};

/* Shares are of the steady time. */
struct contrast {
	double own, peers; /* the peers' is their mean */
	bool sharp; /* it lasts, and neither sampling nor the peers' own spread explains it */
	const struct code_line *line; /* NULL if no place stands out */
};

/* Picks peers from all over the job. On the rank's own node it passes over the `suspects`. */
void comparison__init(struct comparison *comparison, const struct span *span, size_t rank,
		      size_t first_slot, const bool *suspects);

/* Of a share that every cell has. It names no line. */
struct contrast comparison__of_share(const struct comparison *comparison, cell_measure share);
/* Of the line or function that differs most within one activity. Returns 0 or -ENOMEM. */
int comparison__of_code(const struct comparison *comparison, enum activity activity,
			struct contrast *out);

#endif
