#include "collector/analysis/overhead.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#define NO_THREAD UINT32_MAX

struct process_cost {
	double shared_ns; /* booked to the process as a whole */
	double most_ns;
	uint32_t busiest; /* a thread's index */
};

static bool is_cost(const Wire__Batch *batch, const Wire__Total *total, int64_t rank)
{
	return total->kind == WIRE__KIND__KIND_OVERHEAD &&
	       (rank < 0 || batch->processes[batch->threads[total->thread]->process]->rank == rank);
}

/* Returns the index of the process with the busiest thread. Both arrays start as zeros. */
static size_t find_busiest(const Wire__Batch *batch, int64_t rank, double *threads_ns,
			   struct process_cost *processes)
{
	size_t found = 0;

	for (size_t i = 0; i < batch->profile->n_totals; i++) {
		const Wire__Total *total = batch->profile->totals[i];

		if (is_cost(batch, total, rank))
			threads_ns[total->thread] += total->duration_ns;
	}
	for (uint32_t i = 0; i < batch->n_threads; i++) {
		size_t index = batch->threads[i]->process;
		struct process_cost *process = &processes[index];

		if (!batch->threads[i]->tid) {
			process->shared_ns += threads_ns[i];
		} else if (threads_ns[i] > process->most_ns) {
			process->most_ns = threads_ns[i];
			process->busiest = i;
		}
		if (process->shared_ns + process->most_ns >
		    processes[found].shared_ns + processes[found].most_ns)
			found = index;
	}
	return found;
}

static void add_totals(struct overhead_sum *sum, const Wire__Batch *batch, int64_t rank,
		       size_t process, uint32_t busiest)
{
	for (size_t i = 0; i < batch->profile->n_totals; i++) {
		const Wire__Total *total = batch->profile->totals[i];
		const Wire__Thread *thread = batch->threads[total->thread];
		enum cost_source source;

		if (total->kind == WIRE__KIND__KIND_OBSERVED && thread->process == process)
			sum->observed_ns += total->duration_ns;
		if (!is_cost(batch, total, rank))
			continue;
		source = cost_source__find(batch->strings[total->name]);
		sum->all_ns[source] += total->duration_ns;
		if (total->thread == busiest || (!thread->tid && thread->process == process))
			sum->busiest_ns[source] += total->duration_ns;
	}
}

int overhead_sum__add(struct overhead_sum *sum, const Wire__Batch *batch, int64_t rank)
{
	struct process_cost *processes = calloc(batch->n_processes + 1, sizeof(*processes));
	double *threads_ns = calloc(batch->n_threads + 1, sizeof(*threads_ns));
	int err = processes && threads_ns ? 0 : -ENOMEM;

	if (!err) {
		size_t index = find_busiest(batch, rank, threads_ns, processes);
		const struct process_cost *process = &processes[index];

		if (process->shared_ns + process->most_ns > 0)
			add_totals(sum, batch, rank, index,
				   process->most_ns > 0 ? process->busiest : NO_THREAD);
	}
	free(processes);
	free(threads_ns);
	return err;
}

double overhead_sum__share_of(const struct overhead_sum *sum, enum cost_source source)
{
	return sum->observed_ns > 0 ? sum->busiest_ns[source] / sum->observed_ns : 0;
}

double overhead_sum__share(const struct overhead_sum *sum)
{
	double share = 0;

	for (int source = 0; source <= COST_SOURCE_COUNT; source++)
		share += overhead_sum__share_of(sum, source);
	return share;
}
