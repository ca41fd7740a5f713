#include "collector/report/report.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "collector/analysis/collectives.h"
#include "common/utf8.h"

#define NOTE_BYTES 1024

void report__init(struct report *report, const struct store_selection *selection)
{
	*report = (struct report){
		.source = selection->capture ? SOURCE_CAPTURE : SOURCE_ALWAYS_ON,
		.selection = *selection,
		.start_ns = UINT64_MAX,
		.ranks = TABLE(struct report_rank),
		.kernels = TABLE(struct report_kernel),
		.collectives = TABLE(struct report_collective),
		.idle = TABLE(struct idle_sum),
	};
	call_tree__init(&report->tree);
	clocks__init(&report->clocks);
	matching__init(&report->matching);
}

void report__clear(struct report *report)
{
	table__each(struct report_rank, rank, &report->ranks) {
		vector__free(&rank->steps);
		vector__free(&rank->launch_delays);
		table__clear(&rank->shapes);
		table__clear(&rank->host);
	}
	table__each(struct report_kernel, kernel, &report->kernels)
		table__clear(&kernel->callers);
	table__each(struct report_collective, collective, &report->collectives)
		table__clear(&collective->last);
	table__clear(&report->ranks);
	table__clear(&report->kernels);
	table__clear(&report->collectives);
	table__clear(&report->idle);
	table__clear(&report->notes);
	table__clear(&report->words);
	table__clear(&report->details);
	causes__clear(&report->causes);
	call_tree__clear(&report->tree);
	matching__clear(&report->matching);
	clocks__clear(&report->clocks);
	diagnosis__clear(&report->diagnosis);
	diagnosis__clear(&report->review);
}

static void *get(struct report *report, struct table *table, const void *key, size_t bytes)
{
	void *value = table__get(table, key, bytes);

	report->failed |= !value;
	return value;
}

static const char *keep(struct report *report, const char *word)
{
	const void *value = get(report, &report->words, word, strlen(word));

	return value ? table__key(value) : "";
}

struct report_rank *report__rank(struct report *report, int32_t number, uint32_t pid,
				 const char *node)
{
	const char *kept = keep(report, node);
	const uint64_t key[] = { number < 0 ? pid : (uint32_t)number,
				 number < 0 ? (uintptr_t)kept : 0 };
	struct report_rank *rank = get(report, &report->ranks, key, sizeof(key));

	if (!rank)
		return NULL;
	rank->rank = MAX(number, -1);
	rank->pid = pid;
	rank->node = kept;
	rank->shapes.value_bytes = rank->host.value_bytes = sizeof(struct report_sum);
	return rank;
}

struct report_rank *report__find_rank(const struct report *report, int32_t rank)
{
	const uint64_t key[] = { (uint32_t)rank, 0 };

	return table__find(&report->ranks, key, sizeof(key));
}

void report__add(struct report *report, struct table *sums, const void *key, size_t key_bytes,
		 struct report_sum amount)
{
	struct report_sum *sum = get(report, sums, key, key_bytes);

	if (!sum)
		return;
	sum->count += amount.count;
	sum->time_ns += amount.time_ns;
}

const struct report_kernel *report__add_kernel(struct report *report, const char *name,
					       const struct call *launch, struct report_sum amount)
{
	struct report_kernel *kernel = get(report, &report->kernels, name, strlen(name));
	const struct call_facts facts = causes__examine(&report->causes, launch);
	const struct call_site *key[] = { facts.line, facts.operator};

	if (!kernel)
		return NULL;
	kernel->sum.count += amount.count;
	kernel->sum.time_ns += amount.time_ns;
	kernel->callers.value_bytes = sizeof(struct report_sum);
	if (key[0] || key[1])
		report__add(report, &kernel->callers, key, sizeof(key), amount);
	return kernel;
}

struct report_collective *report__collective(struct report *report, const char *operation,
					     const char *communicator)
{
	const char *key[] = { keep(report, operation), keep(report, communicator) };
	struct report_collective *collective = get(report, &report->collectives, key, sizeof(key));

	if (!collective)
		return NULL;
	collective->operation = key[0];
	collective->communicator = key[1];
	collective->last.value_bytes = sizeof(struct report_sum);
	return collective;
}

static void add_collective(struct report *report, const Wire__Batch *batch,
			   const Wire__Total *total, const struct collective_detail *detail)
{
	const char *operation = batch->strings[total->name];
	struct report_collective *sum = report__collective(report, operation, detail->communicator);
	const struct collective_volume volume = collective__volume(
		operation, detail->size,
		(double)total->bytes * total->weight / (double)(total->count ?: 1));
	/* Without the size, only an import's input is known, and a gather's output is not. */
	double bytes = volume.bytes ?: strstr(operation, "Gather") ? 0 : (double)total->bytes;
	bool on_device = total->kind == WIRE__KIND__KIND_TRANSFER;

	if (!sum)
		return;
	sum->size = MAX(sum->size, detail->size);
	*(on_device ? &sum->kernel_bytes : &sum->call_bytes) += bytes;
	(on_device ? &sum->kernels : &sum->calls)->count += total->weight;
	/* NCCL's calls only enqueue, so their time says nothing. */
	if (on_device || strcmp(detail->backend, "nccl") != 0) {
		(on_device ? &sum->kernels : &sum->calls)->time_ns += total->duration_ns;
		sum->bus_bytes += volume.bus_bytes;
	}
}

void report__add_collective(struct report *report, const Wire__Batch *batch,
			    const Wire__Total *total)
{
	const struct collective_detail *detail =
		collective_details__get(&report->details, batch->strings[total->detail]);

	if (detail)
		add_collective(report, batch, total, detail);
	report->failed |= !detail;
}

void report__note(struct report *report, const char *format, ...)
{
	char text[NOTE_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	utf8__make_valid(text, strlen(text));
	get(report, &report->notes, text, strlen(text));
}

struct host_key report__host_key(struct report *report, const struct call *call,
				 enum host_state state)
{
	const struct call_facts facts = causes__examine(&report->causes, call);
	struct host_key key = { facts.line, NULL, call_facts__cause(&facts, state), state };

	/* The data loader's many small operators belong together. */
	if (state == HOST_INSIDE && facts.loader)
		key.leaf = facts.line ? NULL : facts.loader->site;
	else if (call && (state == HOST_INSIDE || !facts.line))
		key.leaf = call->site;
	return key;
}

int report_sum__compare(const void *left, const void *right)
{
	const struct report_sum *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->time_ns, a->time_ns) ?: COMPARE(table__number(a), table__number(b));
}

static int compare_counts(const void *left, const void *right)
{
	const struct report_sum *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->count, a->count) ?: report_sum__compare(left, right);
}

static int compare_ranks(const void *left, const void *right)
{
	const struct report_rank *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE((uint32_t)a->rank, (uint32_t)b->rank)
		       ?: strcmp(a->node, b->node) ?: COMPARE(a->pid, b->pid);
}

static int compare_collectives(const void *left, const void *right)
{
	const struct report_collective *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->kernels.time_ns + b->calls.time_ns, a->kernels.time_ns + a->calls.time_ns)
		       ?: COMPARE(b->call_bytes, a->call_bytes)
				  ?: COMPARE(table__number(a), table__number(b));
}

int report__finish(struct report *report)
{
	report->start_ns = MIN(report->start_ns, report->end_ns);
	table__sort(&report->ranks, compare_ranks);
	table__sort(&report->kernels, report_sum__compare);
	table__each(struct report_kernel, kernel, &report->kernels)
		table__sort(&kernel->callers, report_sum__compare);
	table__sort(&report->collectives, compare_collectives);
	table__each(struct report_collective, collective, &report->collectives)
		table__sort(&collective->last, compare_counts);
	table__sort(&report->idle, report_sum__compare);
	return report->failed || report->tree.failed || report->causes.failed ? -ENOMEM : 0;
}

struct report_step *report_rank__step(const struct report_rank *rank, int64_t time_ns)
{
	size_t low = 0, high = rank->steps.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (rank->steps.items[middle].start_ns <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low && time_ns < rank->steps.items[low - 1].end_ns ? &rank->steps.items[low - 1]
								  : NULL;
}

double report_rank__span_ns(const struct report_rank *rank)
{
	return (double)(rank->last_ns - rank->first_ns);
}

double report_rank__traced_ns(const struct report_rank *rank)
{
	return report_rank__span_ns(rank) - rank->idle_ns[IDLE_UNTRACED];
}
