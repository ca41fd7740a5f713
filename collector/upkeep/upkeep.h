/* upkeep.h - a thread beside ingestion that makes summaries, rolls windows up and deletes old data.
 */
#ifndef LOCKSTEP_UPKEEP_H
#define LOCKSTEP_UPKEEP_H

#include "collector/upkeep/retention.h"
#include "common/options.h"

#define UPKEEP_UNSET UINT64_MAX

struct upkeep;

struct upkeep_options {
	struct retention retention;
	uint64_t roll_up_after_ns; /* 0 for never; UPKEEP_UNSET before parsing */
	bool summarises;
};

extern const struct option_row upkeep_option_rows[];

/*
 * Fills in the defaults: a collector on one machine leaves its data alone unless it is told to.
 * Returns 0, or -EINVAL after explaining a limit that is more likely a slip than a wish.
 */
int upkeep_options__settle(struct upkeep_options *options, bool serves_a_fleet);

/* Takes the arguments of store__connect(). *out is NULL if there is nothing to do. 0 or -errno. */
int upkeep__start(const struct upkeep_options *options, const char *dir, const char *database,
		  struct upkeep **out);
void upkeep__free(struct upkeep *upkeep); /* accepts NULL; waits for the piece of work in hand */

#endif
