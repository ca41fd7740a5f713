/* from_windows.c - the report of a job's always-on data. */
#include <errno.h>

#include "collector/report/report.h"
#include "common/clock.h"

static int add_row(const struct digest_row *row, void *context)
{
	struct report *report = context;
	struct report_rank *rank = report__rank(report, row->rank, 0, row->node);
	const struct report_step window = { .number = (int64_t)row->end_ns,
					    .start_ns = (int64_t)row->start_ns,
					    .end_ns = (int64_t)row->end_ns,
					    .time_ns = digest__step_ns(&row->digest) };

	if (!rank)
		return -ENOMEM;
	digest__add(&rank->digest, &row->digest);
	return window.time_ns > 0 ? vector__push(&rank->steps, window) : 0;
}

static void add_kernel(struct report *report, const Wire__Batch *batch, const Wire__Total *total)
{
	const Wire__Process *process = batch->processes[batch->threads[total->thread]->process];
	struct report_rank *rank = report__rank(report, process->rank, 0, batch->node);

	report__add_kernel(report, batch->strings[total->name],
			   call_tree__add_stack(&report->tree, batch, total->stack),
			   (struct report_sum){ total->weight, total->duration_ns });
	if (rank)
		rank->kernels += (uint64_t)MIN(total->weight + 0.5, 0x1p52);
}

static int add_window(const Wire__Batch *batch, void *context)
{
	struct report *report = context;

	report->start_ns = MIN(report->start_ns, batch->start_ns);
	report->end_ns = MAX(report->end_ns, batch->end_ns);
	for (size_t i = 0; i < batch->n_processes; i++)
		report->world_size = MAX(report->world_size, batch->processes[i]->world_size);
	for (size_t i = 0; i < batch->profile->n_vitals; i++)
		if (batch->profile->vitals[i]->life == WIRE__LIFE__LIFE_STOPPED)
			report__note(report, "a signal or a debugger stopped a rank; that time "
					     "counts as whatever the rank was doing");
	for (size_t i = 0; i < batch->profile->n_totals; i++) {
		const Wire__Total *total = batch->profile->totals[i];

		if (total->kind == WIRE__KIND__KIND_KERNEL)
			add_kernel(report, batch, total);
		else if (total->kind == WIRE__KIND__KIND_COLLECTIVE ||
			 total->kind == WIRE__KIND__KIND_TRANSFER)
			report__add_collective(report, batch, total);
	}
	return report->failed ? -ENOMEM : 0;
}

int report__load_windows(struct report *report, struct store *store)
{
	const struct review_reader reader = { add_window, add_row, report };
	int err = diagnosis__review(store, &report->selection, clock__unix_ns(), &reader,
				    &report->review);

	return err ?: report__finish(report);
}
