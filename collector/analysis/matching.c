#include "collector/analysis/matching.h"

#include <errno.h>
#include <string.h>

#include "collector/analysis/timeline.h"
#include "common/collective.h"
#include "common/macros.h"

#define NO_STEP INT64_MAX

struct series_key {
	const char *communicator;
	uint32_t on_device, by_order;
};

/* The collectives of one communicator that are numbered in one way. */
struct series {
	uint32_t size;
	bool whole_job; /* all ranks of the job have it */
};

struct detail {
	const char *communicator;
	uint32_t size;
};

struct process_key {
	const struct node_clock *clock;
	uint64_t pid;
};

/* Of an import. */
struct process {
	int64_t first_step;
	uint32_t world_size;
};

void matching__init(struct matching *matching)
{
	*matching = (struct matching){
		.series = TABLE(struct series),
		.details = TABLE(struct detail),
		.processes = TABLE(struct process),
	};
}

void matching__clear(struct matching *matching)
{
	vector__free(&matching->meetings);
	vector__free(&matching->arrivals);
	vector__free(&matching->by_start);
	table__clear(&matching->series);
	table__clear(&matching->details);
	table__clear(&matching->words);
	table__clear(&matching->processes);
}

static const char *keep_word(struct matching *matching, const char *word)
{
	return table__intern(&matching->words, word, strlen(word));
}

static const struct detail *read_detail(struct matching *matching, const char *text)
{
	struct detail *detail = table__get(&matching->details, text, strlen(text));

	if (detail && !detail->communicator) {
		const struct collective_detail read = collective_detail__read(text);

		*detail = (struct detail){ keep_word(matching, read.communicator), read.size };
	}
	return detail && detail->communicator ? detail : NULL;
}

static const Wire__Process *process_of(const Wire__Batch *batch, const Wire__Event *event)
{
	return batch->processes[batch->threads[event->thread]->process];
}

static int note_process(struct matching *matching, const struct node_clock *clock,
			const Wire__Process *wire, int64_t step)
{
	struct process_key key = { clock, wire->pid };
	size_t known = matching->processes.values.count;
	struct process *process = table__get(&matching->processes, &key, sizeof(key));

	if (!process)
		return -ENOMEM;
	if (matching->processes.values.count > known || step < process->first_step)
		process->first_step = step;
	process->world_size = wire->world_size;
	return 0;
}

static int add_arrival(struct matching *matching, const struct node_clock *clock,
		       const Wire__Batch *batch, const Wire__Event *event)
{
	const struct detail *detail = read_detail(matching, batch->strings[event->detail]);
	const char *operation = keep_word(matching, batch->strings[event->name]);
	const Wire__Process *process = process_of(batch, event);
	struct series_key key = { .on_device = event->kind == WIRE__KIND__KIND_TRANSFER };
	struct series *series;

	if (!detail || !operation)
		return -ENOMEM;
	key.communicator = detail->communicator;
	key.by_order = event->number < 0 || !key.communicator[0];
	/* A capture begins at a different call on each node, so order means nothing there. */
	if ((key.by_order && !clock->imported) ||
	    (collective__is_pairwise(operation) && !(key.by_order && key.on_device))) {
		matching->unmatched++;
		return 0;
	}
	series = table__get(&matching->series, &key, sizeof(key));
	if (!series || (key.by_order && note_process(matching, clock, process, NO_STEP)))
		return -ENOMEM;
	series->size = MAX(series->size, detail->size);
	return vector__push(
		&matching->arrivals,
		(struct arrival){
			.clock = clock,
			.steady_ns = clock__steady_ns(batch, timeline__start_ns(batch, event)),
			.duration_ns =
				timeline__end_ns(batch, event) - timeline__start_ns(batch, event),
			.bytes = event->bytes,
			.operation = operation,
			.sequence = key.by_order ? 0 : event->number,
			.series = table__number(series),
			.pid = process->pid,
			.rank = MAX(process->rank, -1),
			.meeting = UINT32_MAX,
		});
}

int matching__add(struct matching *matching, const struct node_clock *clock,
		  const Wire__Batch *batch)
{
	int err = 0;

	for (size_t i = 0; !err && i < batch->timeline->n_events; i++) {
		const Wire__Event *event = batch->timeline->events[i];

		if (event->kind == WIRE__KIND__KIND_TRANSFER ||
		    event->kind == WIRE__KIND__KIND_COLLECTIVE)
			err = add_arrival(matching, clock, batch, event);
		else if (event->kind == WIRE__KIND__KIND_STEP && clock->imported)
			err = note_process(matching, clock, process_of(batch, event),
					   event->number);
	}
	return err;
}

static int compare_owners(const struct arrival *a, const struct arrival *b)
{
	return COMPARE(table__number(a->clock), table__number(b->clock)) ?: COMPARE(a->pid, b->pid);
}

static int compare_arrivals(const void *left, const void *right)
{
	const struct arrival *a = left, *b = right;
	int by_number = COMPARE(a->series, b->series) ?: COMPARE(a->sequence, b->sequence);

	return by_number ?: compare_owners(a, b) ?: COMPARE(a->steady_ns, b->steady_ns);
}

/* How many arrivals from `first` on have its series and sequence number. */
static size_t count_alike(const struct matching *matching, const struct arrival *first)
{
	const struct arrival *end = matching->arrivals.items + matching->arrivals.count,
			     *at = first;

	while (at < end && at->series == first->series && at->sequence == first->sequence)
		at++;
	return (size_t)(at - first);
}

static const struct process *owner_of(const struct matching *matching,
				      const struct arrival *arrival)
{
	struct process_key key = { arrival->clock, arrival->pid };

	return table__find(&matching->processes, &key, sizeof(key));
}

/*
 * Takes a series' arrivals from the files that begin at one step, by process and then by start.
 * Numbers them from `base`, and returns how many numbers it used. Leaves negative numbers if the
 * processes differ.
 */
static size_t number_by_order(const struct matching *matching, struct series *series,
			      struct arrival *arrivals, size_t count, size_t base)
{
	const struct process *first = owner_of(matching, arrivals);
	size_t each = 1;
	bool alike;

	while (each < count && !compare_owners(arrivals, &arrivals[each]))
		each++;
	alike = count % each == 0 && (!first->world_size || count / each <= first->world_size);
	for (size_t i = each; alike && i < count; i++)
		alike = arrivals[i].operation == arrivals[i % each].operation &&
			!compare_owners(&arrivals[i], &arrivals[i - 1]) == (i % each != 0);
	series->whole_job |= count / each == (series->size ?: first->world_size);
	for (size_t i = 0; i < count; i++)
		arrivals[i].sequence = alike ? (int64_t)(base + i % each) : -1;
	return each;
}

static bool is_symmetric(const char *operation)
{
	return !strcmp(operation, "AllReduce") || !strcmp(operation, "AllGather") ||
	       !strcmp(operation, "ReduceScatter") || !strcmp(operation, "Barrier");
}

static bool is_one_collective(const struct series *series, const struct meeting *meeting)
{
	if (meeting->count < 2 || meeting->sequence < 0 ||
	    (series->size && meeting->count > series->size))
		return false;
	for (size_t i = 1; i < meeting->count; i++)
		if (!compare_owners(&meeting->arrivals[i], &meeting->arrivals[i - 1]))
			return false;
	/* Sends and receives on every rank at once are an all-to-all. Among a few, they are not. */
	return series->whole_job || !collective__is_pairwise(meeting->operation);
}

static int add_meeting(struct matching *matching, struct arrival *arrivals, size_t count)
{
	const struct series *series = matching->series.values.items[arrivals->series];
	const struct series_key *key = table__key(series);
	struct meeting meeting = {
		.communicator = key->communicator,
		.operation = arrivals->operation,
		.sequence = arrivals->sequence,
		.size = series->size,
		.on_device = key->on_device,
		.by_order = key->by_order,
		.arrivals = arrivals,
		.count = count,
	};

	if (!is_one_collective(series, &meeting)) {
		matching->unmatched += count;
		return 0;
	}
	for (size_t i = 0; i < count; i++) {
		meeting.mismatched |= arrivals[i].operation != meeting.operation;
		arrivals[i].meeting = (uint32_t)matching->meetings.count;
	}
	meeting.symmetric =
		meeting.on_device && !meeting.mismatched && is_symmetric(meeting.operation);
	return vector__push(&matching->meetings, meeting);
}

static bool is_by_order(const struct matching *matching, const struct arrival *arrival)
{
	const struct series_key *key = table__key(matching->series.values.items[arrival->series]);

	return key->by_order;
}

int matching__finish(struct matching *matching)
{
	struct arrival *arrivals = matching->arrivals.items;
	size_t total = matching->arrivals.count;
	int err = 0;

	if (!total)
		return 0;
	/* Each cycle of a profiler's schedule has its own files, and is matched by itself. */
	for (size_t i = 0; i < total; i++)
		if (is_by_order(matching, &arrivals[i]))
			arrivals[i].sequence = owner_of(matching, &arrivals[i])->first_step;
	qsort(arrivals, total, sizeof(*arrivals), compare_arrivals);
	for (size_t at = 0, count, base = 0; at < total; at += count) {
		struct series *series = matching->series.values.items[arrivals[at].series];

		count = count_alike(matching, &arrivals[at]);
		if (!is_by_order(matching, &arrivals[at]))
			continue;
		if (at && arrivals[at - 1].series != arrivals[at].series)
			base = 0;
		base += number_by_order(matching, series, &arrivals[at], count, base);
		qsort(&arrivals[at], count, sizeof(*arrivals), compare_arrivals);
	}
	for (size_t at = 0, count; !err && at < total; at += count) {
		count = count_alike(matching, &arrivals[at]);
		err = add_meeting(matching, &arrivals[at], count);
	}
	return err;
}

static int compare_job_starts(const void *left, const void *right)
{
	const struct arrival *a = left, *b = right;
	uint64_t a_ns = node_clock__job_ns(a->clock, a->steady_ns);
	uint64_t b_ns = node_clock__job_ns(b->clock, b->steady_ns);

	return COMPARE(a_ns, b_ns) ?: compare_owners(a, b);
}

static int compare_starts(const void *left, const void *right)
{
	const struct arrival *a = *(const void *const *)left, *b = *(const void *const *)right;
	int by_start = COMPARE(a->steady_ns, b->steady_ns) ?: compare_owners(a, b);

	return by_start ?: COMPARE(a->duration_ns, b->duration_ns);
}

int matching__order(struct matching *matching)
{
	vector__each(meeting, &matching->meetings) {
		qsort(meeting->arrivals, meeting->count, sizeof(struct arrival),
		      compare_job_starts);
		for (size_t i = 0; i < meeting->count; i++)
			if (vector__push(&matching->by_start, &meeting->arrivals[i]))
				return -ENOMEM;
	}
	if (matching->by_start.count)
		qsort(matching->by_start.items, matching->by_start.count, sizeof(void *),
		      compare_starts);
	return 0;
}

/* The calls of a group share their time, so their numbers and communicators tell them apart. */
static bool is_of(const struct matching *matching, const struct arrival *arrival,
		  const Wire__Batch *batch, const Wire__Event *event)
{
	const struct meeting *meeting = &matching->meetings.items[arrival->meeting];
	const char *text = batch->strings[event->detail];
	const struct detail *detail;

	if (event->kind != WIRE__KIND__KIND_COLLECTIVE)
		return meeting->on_device == (event->kind == WIRE__KIND__KIND_KERNEL);
	detail = table__find(&matching->details, text, strlen(text));
	return !meeting->on_device && detail && detail->communicator == meeting->communicator &&
	       (meeting->by_order || event->number == meeting->sequence);
}

const struct arrival *matching__find(const struct matching *matching,
				     const struct node_clock *clock, const Wire__Batch *batch,
				     const Wire__Event *event)
{
	uint64_t start_ns = timeline__start_ns(batch, event);
	const struct arrival wanted = {
		.clock = clock,
		.steady_ns = clock__steady_ns(batch, start_ns),
		.duration_ns = timeline__end_ns(batch, event) - start_ns,
		.pid = process_of(batch, event)->pid,
	};
	const struct arrival *key = &wanted, **all = matching->by_start.items;
	size_t low = 0, high = matching->by_start.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_starts(&all[middle], &key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < matching->by_start.count && !compare_starts(&all[low], &key); low++)
		if (is_of(matching, all[low], batch, event))
			return all[low];
	return NULL;
}
