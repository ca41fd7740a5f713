#include "collector/views/heat_map.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "collector/diagnosis/statistics.h"
#include "common/macros.h"

const char *const metric_names[] = { "gpu_work", "host_work", "step_ns", "compute", "idle", "cpu" };

static double metric_of(enum metric metric, const struct digest *digest)
{
	bool timed = digest->timed_ns > 0;

	if (digest->observed_ns <= 0)
		return NAN;
	switch (metric) {
	case METRIC_GPU_WORK:
		return timed ? fmax(1 - digest->communication_ns / digest->timed_ns, 0) : NAN;
	case METRIC_HOST_WORK:
		return 1 - digest__wait_share(digest);
	case METRIC_STEP:
		return digest__step_ns(digest);
	case METRIC_COMPUTE:
		return timed ? digest->compute_ns / digest->timed_ns : NAN;
	case METRIC_IDLE:
		return digest__idle_share(digest);
	default:
		return digest->cpu_ns / digest->observed_ns;
	}
}

static bool is_shown(const struct heat_map *map, const struct heat_rank *rank)
{
	return rank->rank < 0 || (rank->rank >= map->first_rank && rank->rank <= map->last_rank);
}

static int list_ranks(struct heat_map *map, const struct store_job *job)
{
	size_t shown = 0, per_row;

	vector__each(rank, &job->ranks)
		if ((rank == job->ranks.items || rank->rank != rank[-1].rank) &&
		    vector__push(&map->ranks, (struct heat_rank){ .rank = rank->rank }))
			return -ENOMEM;
	if (!map->ranks.count && vector__push(&map->ranks, (struct heat_rank){ .rank = -1 }))
		return -ENOMEM;
	vector__each(rank, &map->ranks)
		shown += is_shown(map, rank);
	per_row = MAX((shown + (size_t)map->max_rows - 1) / (size_t)map->max_rows, 1);
	shown = 0;
	vector__each(rank, &map->ranks) {
		rank->row = is_shown(map, rank) ? shown++ / per_row : SIZE_MAX;
		if (rank->row == map->rows.count &&
		    vector__push(&map->rows, (struct heat_row){ .first_rank = rank->rank }))
			return -ENOMEM;
		if (rank->row < map->rows.count)
			map->rows.items[rank->row].last_rank = rank->rank;
	}
	return 0;
}

static void reduce(const struct heat_map *map, enum metric metric, double *values,
		   struct heat_column *column)
{
	size_t count = 0;

	for (size_t row = 0; row < map->rows.count; row++)
		column->cells[row][metric] = (struct heat_cell){ NAN, -1 };
	vector__each(rank, &map->ranks) {
		double value = metric_of(metric, &rank->open);
		struct heat_cell *cell =
			rank->row == SIZE_MAX ? NULL : &column->cells[rank->row][metric];

		if (!isfinite(value))
			continue;
		values[count++] = value;
		if (cell && !(cell->value >= value))
			*cell = (struct heat_cell){ value, rank->rank };
	}
	column->median[metric] = statistics__median(values, count);
	column->least[metric] = count ? values[0] : NAN;
	column->most[metric] = count ? values[count - 1] : NAN;
}

static int close_column(struct heat_map *map)
{
	struct heat_column *column;
	double *values;

	if (!map->columns.count)
		return 0;
	column = &map->columns.items[map->columns.count - 1];
	column->cells = calloc(map->rows.count + 1, sizeof(*column->cells));
	values = column->cells ? calloc(map->ranks.count + 1, sizeof(*values)) : NULL;
	if (!values)
		return -ENOMEM;
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		reduce(map, metric, values, column);
	free(values);
	vector__each(rank, &map->ranks)
		rank->open = (struct digest){ 0 };
	return 0;
}

static int compare_rank(const void *key, const void *item)
{
	return COMPARE(*(const int32_t *)key, ((const struct heat_rank *)item)->rank);
}

/* A window belongs to the column that holds its middle, so nodes need not agree on its ends. */
static int add_row(const struct digest_row *row, void *context)
{
	struct heat_map *map = context;
	struct heat_rank *rank = bsearch(&row->rank, map->ranks.items, map->ranks.count,
					 sizeof(*rank), compare_rank);
	struct heat_column *column;

	if (!rank)
		return 0;
	if (!map->columns.count || row->start_ns / 2 + row->end_ns / 2 > map->limit_ns) {
		if (close_column(map) ||
		    vector__push(&map->columns, (struct heat_column){ .start_ns = row->start_ns }))
			return -ENOMEM;
		map->limit_ns = MAX(row->end_ns, row->start_ns + map->width_ns);
	}
	column = &map->columns.items[map->columns.count - 1];
	column->end_ns = MAX(column->end_ns, row->end_ns);
	digest__add(&rank->open, &row->digest);
	digest__add(&rank->sum, &row->digest);
	if (!rank->node || strcmp(rank->node, row->node) != 0) {
		free(rank->node);
		rank->node = strdup(row->node);
	}
	return rank->node ? 0 : -ENOMEM;
}

int heat_map__load(struct heat_map *map, struct store *store, const struct store_job *job,
		   const struct store_selection *selection)
{
	uint64_t from_ns = MAX(job->start_ns, selection->from_ns);
	uint64_t to_ns = MIN(job->end_ns, selection->to_ns ?: UINT64_MAX);
	int err;

	map->width_ns = to_ns > from_ns ? (to_ns - from_ns) / (uint64_t)map->max_columns : 0;
	err = list_ranks(map, job) ?: digest__each(store, selection, add_row, map);
	return err ?: close_column(map);
}

void heat_map__clear(struct heat_map *map)
{
	vector__each(rank, &map->ranks)
		free(rank->node);
	vector__each(column, &map->columns)
		free(column->cells);
	vector__free(&map->ranks);
	vector__free(&map->rows);
	vector__free(&map->columns);
}
