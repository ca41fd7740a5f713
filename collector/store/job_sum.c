#include "collector/store/job_sum.h"

#include <errno.h>

#include "collector/store/sql.h"
#include "common/macros.h"

/* Sums stop here, so that no message can make one overflow. */
#define LARGEST (UINT64_C(1) << 61)

int job_sum__add(struct job_sum *sum, const Wire__Batch *batch, size_t bytes)
{
	sum->start_ns = sum->bytes ? MIN(sum->start_ns, batch->start_ns) : batch->start_ns;
	sum->end_ns = MAX(sum->end_ns, batch->end_ns);
	sum->bytes += bytes;
	for (size_t i = 0; i < batch->n_processes; i++)
		sum->world_size = MAX(sum->world_size, batch->processes[i]->world_size);
	if (!batch->profile)
		return 0;
	for (size_t i = 0; i < batch->profile->n_totals; i++) {
		const Wire__Total *total = batch->profile->totals[i];

		if (total->kind == WIRE__KIND__KIND_SAMPLE)
			sum->samples += MIN(total->count, LARGEST - sum->samples);
	}
	return overhead_sum__add(&sum->overhead, batch, -1);
}

static int add_cost(struct store *store, int64_t job, const char *source, double all_ns,
		    double busiest_ns)
{
	if (all_ns <= 0 && busiest_ns <= 0)
		return 0;
	return sql__execute(store,
			    "INSERT INTO overheads VALUES (?1, ?2, ?3, ?4)"
			    " ON CONFLICT (job, source) DO UPDATE SET"
			    " all_ns = least(overheads.all_ns + ?3, ?5),"
			    " busiest_ns = least(overheads.busiest_ns + ?4, ?5)",
			    "ituuu", job, source, (uint64_t)MIN(all_ns, (double)LARGEST),
			    (uint64_t)MIN(busiest_ns, (double)LARGEST), LARGEST);
}

int job_sum__flush(struct job_sum *sum, struct store *store, int64_t job)
{
	const struct overhead_sum *costs = &sum->overhead;
	int64_t exists = 0;
	int err = sql__integer(store, &exists,
			       "UPDATE jobs SET start_ns = least(start_ns, ?2),"
			       " end_ns = greatest(end_ns, ?3), samples = least(samples + ?4, ?7),"
			       " world_size = greatest(world_size, ?5), bytes = bytes + ?6"
			       " WHERE id = ?1 RETURNING 1",
			       "iuuuuuu", job, sum->start_ns, sum->end_ns, sum->samples,
			       sum->world_size, sum->bytes, LARGEST);

	if (err || !exists)
		return err ?: -EAGAIN;
	err = add_cost(store, job, "", 0, costs->observed_ns);
	for (int source = 0; source <= COST_SOURCE_COUNT && !err; source++)
		err = add_cost(store, job, cost_source__name(source), costs->all_ns[source],
			       costs->busiest_ns[source]);
	*sum = (struct job_sum){ 0 };
	return err;
}
