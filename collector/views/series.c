/* series.c - /api/v1/series: a job's always-on data by time, by rank, and by both. */
#include <errno.h>
#include <math.h>

#include "collector/api/values.h"
#include "collector/views/heat_map.h"
#include "collector/views/stream.h"
#include "collector/views/views.h"

struct series {
	struct store_selection selection;
	struct heat_map map;
};

#define FIELD(name) offsetof(struct series, name)
static const struct option_row rows[] = {
	{ "job", OPTION_STRING, .offset = FIELD(selection.job) },
	{ "from", OPTION_TIME, .offset = FIELD(selection.from_ns) },
	{ "to", OPTION_TIME, .offset = FIELD(selection.to_ns) },
	{ "first-rank", OPTION_INTEGER, FIELD(map.first_rank), .max = INT32_MAX },
	{ "last-rank", OPTION_INTEGER, FIELD(map.last_rank), NULL, "2147483647", .max = INT32_MAX },
	{ "rows", OPTION_INTEGER, FIELD(map.max_rows), NULL, "64", .min = 1, .max = 512 },
	{ "columns", OPTION_INTEGER, FIELD(map.max_columns), NULL, "120", .min = 1, .max = 1024 },
	{ 0 },
};

static json_t *describe_rank(const struct heat_rank *rank)
{
	const struct digest *d = &rank->sum;
	double timed_ns = d->timed_ns > 0 ? d->timed_ns : NAN;

	return json_pack("{so ss so so so so so so so so so}", "rank", value__rank(rank->rank),
			 "node", rank->node, "step_ns", stream__real(digest__step_ns(d)), "compute",
			 stream__real(d->compute_ns / timed_ns), "communication",
			 stream__real(d->communication_ns / timed_ns), "copy",
			 stream__real(d->copy_ns / timed_ns), "idle",
			 stream__real(digest__idle_share(d)), "host_work",
			 stream__real(digest__host_share(d, ACTIVITY_WORK)), "peer_wait",
			 stream__real(digest__host_share(d, ACTIVITY_PEER_WAIT)), "device_wait",
			 stream__real(digest__host_share(d, ACTIVITY_DEVICE_WAIT)), "coverage",
			 stream__real(d->traced_ns > 0 ? d->traced_ns / d->observed_ns : NAN));
}

static json_t *describe_cells(const struct heat_map *map, const struct heat_column *column,
			      enum metric metric)
{
	json_t *values = json_array(), *ranks = json_array();

	for (size_t row = 0; row < map->rows.count; row++) {
		json_array_append_new(values, stream__real(column->cells[row][metric].value));
		json_array_append_new(ranks, json_integer(column->cells[row][metric].rank));
	}
	return json_pack("{sf sf sf so so}", "least", column->least[metric], "median",
			 column->median[metric], "most", column->most[metric], "values", values,
			 "ranks", ranks);
}

static json_t *describe_column(const struct heat_map *map, const struct heat_column *column)
{
	json_t *metrics = json_object();
	int failed = 0;

	for (int metric = 0; metric < METRIC_COUNT; metric++)
		if (isfinite(column->median[metric]))
			failed |= json_object_set_new(metrics, metric_names[metric],
						      describe_cells(map, column, metric));
	if (failed) {
		json_decref(metrics);
		return NULL;
	}
	return json_pack("{sI sI so}", "start_ns", (json_int_t)MIN(column->start_ns, INT64_MAX),
			 "end_ns", (json_int_t)MIN(column->end_ns, INT64_MAX), "metrics", metrics);
}

static int write_series(const struct series *series, FILE *out)
{
	const struct heat_map *map = &series->map;
	int err = stream__open(out, json_pack("{ss}", "job", series->selection.job));
	size_t count = 0;

	fputs(",\"rows\":[", out);
	vector__each(row, &map->rows)
		err = err
			      ?: stream__value(out, row != map->rows.items,
					       json_pack("{si si}", "first_rank", row->first_rank,
							 "last_rank", row->last_rank));
	fputs("],\"columns\":[", out);
	vector__each(column, &map->columns)
		err = err
			      ?: stream__value(out, column != map->columns.items,
					       describe_column(map, column));
	fputs("],\"ranks\":[", out);
	vector__each(rank, &map->ranks)
		if (rank->node)
			err = err ?: stream__value(out, count++, describe_rank(rank));
	fputs("]}\n", out);
	return err;
}

int api__series(struct api_call *call)
{
	struct series series = { 0 };
	struct store_job job = { 0 };
	int err = api__parse(call, (const struct option_group[]){ { rows, &series }, { 0 } });

	if (!err && series.selection.to_ns && series.selection.from_ns >= series.selection.to_ns)
		return api__fail(call, API_BAD_REQUEST, "from must be earlier than to");
	err = err ?: api__find_job(call, series.selection.job, &job);
	err = err ?: heat_map__load(&series.map, call->store, &job, &series.selection);
	err = err ?: api__note_losses(call, &series.selection);
	err = err ?: write_series(&series, call->out);
	heat_map__clear(&series.map);
	store_job__clear(&job);
	return err;
}
