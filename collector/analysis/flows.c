#include "collector/analysis/flows.h"

#include <errno.h>

#include "common/macros.h"

/* A process with a larger correlation gets its flows numbered by position instead. */
#define LARGEST_KEPT_CORRELATION (1ULL << 36)

void timeline_process__note_correlation(struct timeline_process *process, const Wire__Event *event)
{
	if (event->correlation <= LARGEST_KEPT_CORRELATION &&
	    event->kind != WIRE__KIND__KIND_IMPORTED)
		process->largest_correlation =
			MAX(process->largest_correlation, event->correlation);
}

int timeline_process__add_launch(struct timeline_process *process, const Wire__Event *event)
{
	if (!event->correlation)
		return 0;
	if (event->number && vector__push(&process->optional, event->correlation))
		return -ENOMEM;
	return vector__push(&process->launched, event->correlation);
}

static int compare_ids(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

const uint64_t *correlations__find(const struct correlations *list, uint64_t id)
{
	return list->count ? bsearch(&id, list->items, list->count, sizeof(id), compare_ids) : NULL;
}

bool correlations__has(const struct correlations *correlations, uint64_t correlation)
{
	return correlations__find(correlations, correlation);
}

uint64_t timeline_process__flow(const struct timeline_process *process, uint64_t correlation)
{
	const uint64_t *found;

	if (correlation > process->largest_correlation)
		return correlation;
	if (process->largest_correlation <= LARGEST_KEPT_CORRELATION)
		return process->flow_base + correlation;
	found = correlations__find(&process->launched, correlation);
	if (found)
		return process->flow_base + 1 + (uint64_t)(found - process->launched.items);
	found = correlations__find(&process->executed, correlation);
	if (!found) /* no arrow has it */
		return correlation;
	return process->flow_base + 1 + process->launched.count +
	       (uint64_t)(found - process->executed.items);
}

uint64_t timeline_process__join(struct timeline_process *process)
{
	struct correlations *launched = &process->launched, *executed = &process->executed;

	if (launched->count)
		qsort(launched->items, launched->count, sizeof(uint64_t), compare_ids);
	if (executed->count)
		qsort(executed->items, executed->count, sizeof(uint64_t), compare_ids);
	if (launched->count)
		process->largest_correlation =
			MAX(process->largest_correlation, launched->items[launched->count - 1]);
	if (executed->count)
		process->largest_correlation =
			MAX(process->largest_correlation, executed->items[executed->count - 1]);
	process->unlaunched = process->device_events;
	vector__each(id, executed)
		process->unlaunched -= correlations__has(launched, *id);
	vector__each(id, launched) {
		process->unexecuted += !correlations__has(executed, *id);
		/* Kineto gives a runtime call and the driver call inside it one id. */
		process->repeated += !process->imported && id > launched->items && id[-1] == *id;
	}
	vector__each(id, &process->optional)
		process->unexecuted -= !correlations__has(executed, *id);
	if (process->largest_correlation <= LARGEST_KEPT_CORRELATION)
		return process->largest_correlation;
	return launched->count + executed->count;
}
