/*
 * heat_map.h - a job's digests by time and by rank, at a size that does not grow with the job.
 * Ranks share rows, and a cell holds the highest of their values: a mean would hide one straggler
 * among thousands.
 */
#ifndef LOCKSTEP_HEAT_MAP_H
#define LOCKSTEP_HEAT_MAP_H

#include "collector/diagnosis/digest.h"

enum metric {
	METRIC_GPU_WORK,  /* the share of time outside communication kernels */
	METRIC_HOST_WORK, /* and that in which the training thread waits for no peer or GPU */
	METRIC_STEP,
	METRIC_COMPUTE,
	METRIC_IDLE,
	METRIC_CPU,
	METRIC_COUNT,
};

extern const char *const metric_names[];

struct heat_cell {
	double value; /* NAN if no rank of the row has one */
	int32_t rank;
};

struct heat_column {
	uint64_t start_ns, end_ns;
	double least[METRIC_COUNT], median[METRIC_COUNT], most[METRIC_COUNT]; /* of all ranks */
	struct heat_cell (*cells)[METRIC_COUNT];                              /* for each row */
};

struct heat_row {
	int32_t first_rank, last_rank;
};

struct heat_rank {
	int32_t rank;            /* -1 in a job that has none */
	char *node;              /* the latest */
	size_t row;              /* SIZE_MAX outside the map */
	struct digest sum, open; /* of the selection, and of the column that is being filled */
};

struct heat_map {
	/* The caller sets these, and zeroes the rest. */
	int64_t first_rank, last_rank; /* those that get rows */
	int64_t max_rows, max_columns;

	VECTOR(struct heat_rank) ranks; /* all of the job's, ascending */
	VECTOR(struct heat_row) rows;
	VECTOR(struct heat_column) columns; /* by time, and only those with data */
	uint64_t width_ns, limit_ns;        /* of a column, and of the last one's windows */
};

/* Returns 0 or -errno. Clear the map either way. */
int heat_map__load(struct heat_map *map, struct store *store, const struct store_job *job,
		   const struct store_selection *selection);
void heat_map__clear(struct heat_map *map);

#endif
