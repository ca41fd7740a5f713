#include "collector/export/profile/devices.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "collector/api/values.h"
#include "common/gauges.h"
#include "common/macros.h"

struct summary {
	double count, sum, least, most;
};

struct row {
	const char *node;
	json_t *device; /* index, uuid and name */
	json_t *xids;   /* counts by name */
	uint32_t pid;
	int32_t rank;
	struct summary gauges[GAUGE_COUNT];
};

struct devices {
	const struct profile_filter *filter;
	struct table texts, rows;
};

static const char *intern(struct devices *devices, const char *text)
{
	return table__intern(&devices->texts, text, strlen(text));
}

static struct row *get_row(struct devices *devices, const Wire__Batch *batch,
			   const Wire__Process *process, const Wire__Total *total)
{
	const char *node = intern(devices, batch->node);
	const char *device = intern(devices, batch->strings[total->detail]);
	uint64_t key[] = { (uintptr_t)node, (uintptr_t)device, process->pid, process->start_ns };
	struct row *row = node && device ? table__get(&devices->rows, key, sizeof(key)) : NULL;

	if (row && !row->node)
		*row = (struct row){ .node = node,
				     .device = json_loads(device, 0, NULL),
				     .xids = json_object(),
				     .pid = process->pid,
				     .rank = -1 };
	/* A process can gain its rank after its first readings. */
	if (row && process->rank >= 0)
		row->rank = process->rank;
	return row;
}

static void add_gauge(struct summary *summary, const Wire__Total *total)
{
	const Wire__Range *range = total->range;

	if (!range || !total->count || !isfinite(range->sum + summary->sum))
		return;
	summary->least = fmin(summary->count ? summary->least : INFINITY, (double)range->least);
	summary->most = fmax(summary->count ? summary->most : -INFINITY, (double)range->most);
	summary->sum += range->sum;
	summary->count += (double)total->count;
}

static int add_xid(struct row *row, const char *name, uint64_t count)
{
	json_int_t before = json_integer_value(json_object_get(row->xids, name));

	count = MIN(count, UINT32_MAX);
	return json_object_set_new(row->xids, name, json_integer(before + (json_int_t)count))
		       ? -ENOMEM
		       : 0;
}

static int add_total(struct devices *devices, const Wire__Batch *batch, const Wire__Total *total)
{
	const Wire__Process *process = batch->processes[batch->threads[total->thread]->process];
	const char *name = batch->strings[total->name];
	enum gauge gauge;
	struct row *row;

	if ((total->kind != WIRE__KIND__KIND_GAUGE && total->kind != WIRE__KIND__KIND_XID) ||
	    (devices->filter->rank >= 0 && process->rank != devices->filter->rank))
		return 0;
	row = get_row(devices, batch, process, total);
	if (!row)
		return -ENOMEM;
	if (total->kind == WIRE__KIND__KIND_XID)
		return add_xid(row, name, total->count);
	gauge = gauge__find(name);
	if (gauge < GAUGE_COUNT)
		add_gauge(&row->gauges[gauge], total);
	return 0;
}

static int add_batch(const Wire__Batch *batch, void *context)
{
	struct devices *devices = context;
	int err = 0;

	if (!batch->profile ||
	    (devices->filter->node && strcmp(batch->node, devices->filter->node) != 0))
		return 0;
	for (size_t i = 0; !err && i < batch->profile->n_totals; i++)
		err = add_total(devices, batch, batch->profile->totals[i]);
	return err;
}

static json_int_t index_of(const struct row *row)
{
	return json_integer_value(json_object_get(row->device, "index"));
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = *(void *const *)left, *b = *(void *const *)right;
	int by_device = strcmp(a->node, b->node) ?: COMPARE(index_of(a), index_of(b));
	int by_rank = COMPARE((uint32_t)a->rank, (uint32_t)b->rank);

	return by_device ?: by_rank ?: COMPARE(a->pid, b->pid);
}

static json_t *describe_gauges(const struct row *row)
{
	json_t *gauges = json_object();

	for (int i = 0; gauges && i < GAUGE_COUNT; i++) {
		const struct summary *s = &row->gauges[i];
		json_t *value = !s->count ? json_null()
					  : json_pack("{sf sf sf sI}", "mean", s->sum / s->count,
						      "min", s->least, "max", s->most, "readings",
						      (json_int_t)profile__round(s->count));

		if (json_object_set_new(gauges, gauge__name(i), value)) {
			json_decref(gauges);
			gauges = NULL;
		}
	}
	return gauges;
}

static json_t *describe_row(const struct row *row)
{
	bool watched = row->gauges[GAUGE_XIDS_WATCHED].most || json_object_size(row->xids);

	return json_pack("{ss sI ss? ss? sI so so sO?}", "node", row->node, "index", index_of(row),
			 "uuid", json_string_value(json_object_get(row->device, "uuid")), "name",
			 json_string_value(json_object_get(row->device, "name")), "pid",
			 (json_int_t)row->pid, "rank", value__rank(row->rank), "gauges",
			 describe_gauges(row), "xids", watched ? row->xids : NULL);
}

int devices__load(struct store *store, const struct profile_filter *filter, json_t **out)
{
	struct store_selection selection = profile_filter__selection(filter);
	struct devices devices = { .filter = filter, .rows = TABLE(struct row) };
	json_t *rows = json_array();
	int err;

	selection.without_waits = true;
	err = rows ? store__each_sum(store, &selection, add_batch, &devices) : -ENOMEM;
	table__sort(&devices.rows, compare_rows);
	table__each(struct row, row, &devices.rows) {
		if (!err && json_array_append_new(rows, describe_row(row)))
			err = -ENOMEM;
		json_decref(row->device);
		json_decref(row->xids);
	}
	table__clear(&devices.rows);
	table__clear(&devices.texts);
	if (err)
		json_decref(rows);
	else
		*out = rows;
	return err;
}
