#include "collector/analysis/profile.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "collector/analysis/collectives.h"
#include "common/clock.h"
#include "common/macros.h"

#define LARGEST_VALUE 0x1p62

/* Rows wait here to be looked up together, which is quicker. */
struct row_queue {
	const void *keys[TABLE_KEYS_AT_ONCE][3];
	struct profile_row rows[TABLE_KEYS_AT_ONCE];
	size_t count;
};

const char *const profile_type_names[] = { "cpu", "offcpu", "gpu", "launch", "sync", NULL };

static bool type_has_kind(enum profile_type type, Wire__Kind kind)
{
	switch (kind) {
	case WIRE__KIND__KIND_SAMPLE:
		return type == PROFILE_CPU;
	case WIRE__KIND__KIND_BLOCKED:
	case WIRE__KIND__KIND_RUNNABLE:
		return type == PROFILE_OFFCPU;
	case WIRE__KIND__KIND_KERNEL:
	case WIRE__KIND__KIND_COPY:
	case WIRE__KIND__KIND_MEMSET:
		return type == PROFILE_GPU;
	case WIRE__KIND__KIND_LAUNCH:
		return type == PROFILE_LAUNCH;
	case WIRE__KIND__KIND_SYNC:
		return type == PROFILE_SYNC;
	default:
		return false;
	}
}

static struct profile_source *get_source(struct profile *profile, const Wire__Process *process)
{
	const char *node = profile->node;
	int32_t rank = MAX(process->rank, -1);
	bool helper = process->helper && rank >= 0;
	uint64_t key[] = { (uintptr_t)node, (uint64_t)rank, helper };
	struct profile_source *source =
		node ? table__get(&profile->sources, key, sizeof(key)) : NULL;

	if (source) {
		source->node = node;
		source->rank = rank;
		source->helper = helper;
	}
	return source;
}

static struct profile_amount amount_of(const struct profile *profile, const Wire__Total *total)
{
	double events = profile->type == PROFILE_CPU ? MAX((double)total->count, total->weight)
						     : total->weight;

	return (struct profile_amount){
		.value = profile__is_time(profile) ? total->duration_ns : events,
		.events = events,
		.time_ns = total->duration_ns,
		.runnable = total->kind == WIRE__KIND__KIND_RUNNABLE ? total->duration_ns : 0,
	};
}

static void add_amount(struct profile_amount *sum, const struct profile_amount *part)
{
	sum->value += part->value;
	sum->events += part->events;
	sum->time_ns += part->time_ns;
	sum->runnable += part->runnable;
}

static const struct stack *get_stack(struct profile *profile, const Wire__Total *total)
{
	struct catalog *catalog = profile->catalog;
	const struct stack *stack = catalog__stack(catalog, total->stack);
	const char *name = catalog->batch->strings[total->name];

	if (total->kind == WIRE__KIND__KIND_RUNNABLE)
		return catalog__extend(catalog, stack, MARK_RUNNABLE);
	if (profile->type == PROFILE_GPU)
		return catalog__extend(catalog, stack, name[0] ? name : "[unnamed]");
	if ((profile->type == PROFILE_LAUNCH || profile->type == PROFILE_SYNC) && name[0])
		return catalog__extend(catalog, stack, name);
	return stack;
}

static int add_queued_rows(struct profile *profile)
{
	struct row_queue *queue = profile->queue;
	struct table_key keys[TABLE_KEYS_AT_ONCE];
	void *rows[TABLE_KEYS_AT_ONCE];
	size_t count = queue->count;

	if (!count)
		return 0;
	queue->count = 0;
	for (size_t i = 0; i < count; i++)
		keys[i] = (struct table_key){ queue->keys[i], sizeof(queue->keys[i]) };
	table__get_all(&profile->rows, keys, count, rows);
	for (size_t i = 0; i < count; i++) {
		struct profile_row *row = rows[i];

		if (!row)
			return -ENOMEM;
		add_amount(&queue->rows[i].amount, &row->amount);
		*row = queue->rows[i];
	}
	return 0;
}

static int add_row(struct profile *profile, const Wire__Process *process, const Wire__Total *total)
{
	struct profile_source *source = get_source(profile, process);
	const char *thread = catalog__thread(profile->catalog, total->thread);
	const struct stack *stack = get_stack(profile, total);
	const struct profile_amount amount = amount_of(profile, total);
	struct row_queue *queue = profile->queue;
	const void **key = queue->keys[queue->count];

	if (!source || !thread || !stack)
		return -ENOMEM;
	add_amount(&source->amount, &amount);
	add_amount(&profile->total, &amount);
	key[0] = profile->filter.pooled ? NULL : source;
	key[1] = thread;
	key[2] = stack;
	queue->rows[queue->count++] = (struct profile_row){
		.source = source, .thread = thread, .stack = stack, .amount = amount
	};
	return queue->count < TABLE_KEYS_AT_ONCE ? 0 : add_queued_rows(profile);
}

static int add_window(struct profile *profile, const Wire__Process *process,
		      const Wire__Total *total)
{
	struct profile_source *source = get_source(profile, process);

	if (!source)
		return -ENOMEM;
	source->traced_ns += (double)total->seen_ns;
	source->present_ns += total->duration_ns;
	profile->traced_ns += (double)total->seen_ns;
	profile->present_ns += total->duration_ns;
	return 0;
}

static int add_action(struct profile *profile, const char *name, const Wire__Total *total)
{
	struct profile_action *action = table__get(&profile->actions, name, strlen(name));

	if (!action)
		return -ENOMEM;
	action->name = catalog__label(profile->catalog, name);
	action->count += total->weight;
	action->time_ns += total->duration_ns;
	return action->name ? 0 : -ENOMEM;
}

static int add_durations(struct profile *profile, int32_t rank, const char *name,
			 const Wire__Total *total)
{
	struct profile_kernel *kernel = table__get(&profile->kernels, name, strlen(name));
	struct kernel_times *times;
	int err = 0;

	if (!kernel)
		return -ENOMEM;
	kernel->label = kernel->label ?: catalog__label(profile->catalog, name);
	kernel->ranks.value_bytes = sizeof(*times);
	times = table__get(&kernel->ranks, &rank, sizeof(rank));
	if (!times || !kernel->label)
		return -ENOMEM;
	kernel->time_ns += (double)total->seen_ns;
	times->rank = rank;
	times->count += total->count;
	times->time_ns += (double)total->seen_ns;
	times->longest_ns = MAX(times->longest_ns, total->longest_ns);
	for (size_t i = 0; i < total->n_buckets && !err; i++)
		err = durations__add(&times->durations, total->buckets[i], total->bucket_counts[i]);
	return err;
}

static int add_total(struct profile *profile, const Wire__Batch *batch, const Wire__Total *total)
{
	const Wire__Process *process = batch->processes[batch->threads[total->thread]->process];
	const struct profile_filter *filter = &profile->filter;
	bool is_action = total->kind == WIRE__KIND__KIND_ACTION;
	const char *action = batch->strings[is_action ? total->name : total->action];

	if (filter->rank >= 0 && process->rank != filter->rank)
		return 0;
	if (total->kind == WIRE__KIND__KIND_GPU_WINDOW &&
	    (profile->type == PROFILE_GPU || profile->type == PROFILE_LAUNCH ||
	     profile->type == PROFILE_SYNC))
		return add_window(profile, process, total);
	if (filter->action && strcmp(action, filter->action) != 0)
		return 0;
	profile->saw_action = true;
	if (is_action)
		return add_action(profile, action, total);
	if (total->kind == WIRE__KIND__KIND_COLLECTIVE || total->kind == WIRE__KIND__KIND_TRANSFER)
		return collective_sums__add(&profile->collectives, &profile->details, batch, total);
	if (total->kind == WIRE__KIND__KIND_KERNEL_DURATIONS && profile->type == PROFILE_GPU)
		return add_durations(profile, MAX(process->rank, -1), batch->strings[total->name],
				     total);
	if (total->kind == WIRE__KIND__KIND_STEP) {
		profile->steps.count += total->weight;
		profile->steps.time_ns += total->duration_ns;
	}
	return type_has_kind(profile->type, total->kind) ? add_row(profile, process, total) : 0;
}

/* An event of a capture counts as a total of one. */
static int add_event(struct profile *profile, const Wire__Batch *batch, const Wire__Event *event)
{
	uint32_t bucket = durations__bucket(event->duration_ns);
	Wire__Total total = WIRE__TOTAL__INIT;
	int err;

	total.kind = event->kind;
	total.thread = event->thread;
	total.stack = event->stack;
	total.name = event->name;
	total.action = event->action;
	total.detail = event->detail;
	total.bytes = event->bytes;
	total.count = 1;
	total.weight = event->weight ?: 1;
	total.duration_ns = (double)event->duration_ns * total.weight;
	total.seen_ns = total.longest_ns = event->duration_ns;
	err = add_total(profile, batch, &total);
	if (err || event->kind != WIRE__KIND__KIND_KERNEL)
		return err;
	total.kind = WIRE__KIND__KIND_KERNEL_DURATIONS;
	total.n_buckets = total.n_bucket_counts = 1;
	total.buckets = &bucket;
	total.bucket_counts = &total.count;
	return add_total(profile, batch, &total);
}

static bool is_chosen(const struct profile *profile, const Wire__Batch *batch,
		      const Wire__Total *total)
{
	const struct profile_filter *filter = &profile->filter;

	return type_has_kind(profile->type, total->kind) && !filter->action &&
	       (filter->rank < 0 ||
		batch->processes[batch->threads[total->thread]->process]->rank == filter->rank);
}

/* Their stacks are fetched first, only for speed. */
static int add_totals(struct profile *profile, const Wire__Batch *batch, size_t first)
{
	size_t end = MIN(first + TABLE_KEYS_AT_ONCE, batch->profile->n_totals), count = 0;
	uint32_t stacks[TABLE_KEYS_AT_ONCE];
	int err;

	for (size_t i = first; i < end; i++)
		if (is_chosen(profile, batch, batch->profile->totals[i]))
			stacks[count++] = batch->profile->totals[i]->stack;
	err = catalog__load_stacks(profile->catalog, stacks, count);
	for (size_t i = first; i < end && !err; i++)
		err = add_total(profile, batch, batch->profile->totals[i]);
	return err;
}

static int add_batch(const Wire__Batch *batch, void *context)
{
	struct profile *profile = context;
	int err;

	if ((!batch->profile && !batch->timeline) ||
	    (profile->filter.node && strcmp(batch->node, profile->filter.node) != 0))
		return 0;
	if (!profile->start_ns || batch->start_ns < profile->start_ns)
		profile->start_ns = batch->start_ns;
	profile->end_ns = MAX(profile->end_ns, batch->end_ns);
	profile->node = catalog__label(profile->catalog, batch->node);
	err = catalog__enter(profile->catalog, batch);
	if (!err && batch->profile)
		err = overhead_sum__add(&profile->overhead, batch, profile->filter.rank);
	for (size_t i = 0; !err && batch->profile && i < batch->profile->n_totals;
	     i += TABLE_KEYS_AT_ONCE)
		err = add_totals(profile, batch, i);
	for (size_t i = 0; !err && batch->timeline && i < batch->timeline->n_events; i++)
		err = add_event(profile, batch, batch->timeline->events[i]);
	return err;
}

static int compare_sources(const void *left, const void *right)
{
	const struct profile_source *a = *(void *const *)left, *b = *(void *const *)right;

	/* As unsigned, "no rank" comes last. */
	return COMPARE((uint32_t)a->rank, (uint32_t)b->rank)
		       ?: COMPARE(a->helper, b->helper) ?: strcmp(a->node, b->node);
}

static int compare_actions(const void *left, const void *right)
{
	const struct profile_action *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->time_ns, a->time_ns) ?: strcmp(a->name, b->name);
}

static int compare_kernels(const void *left, const void *right)
{
	const struct profile_kernel *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->time_ns, a->time_ns) ?: strcmp(a->label, b->label);
}

static int compare_ranks(const void *left, const void *right)
{
	const struct kernel_times *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE((uint32_t)a->rank, (uint32_t)b->rank);
}

static bool has_scanned_frame(const struct stack *stack)
{
	for (size_t i = 0; i < stack->depth; i++)
		if (stack->frames[i]->scanned)
			return true;
	return false;
}

struct store_selection profile_filter__selection(const struct profile_filter *filter)
{
	return (struct store_selection){ .job = filter->job,
					 .capture = filter->capture,
					 .from_ns = filter->from_ns,
					 .to_ns = filter->to_ns };
}

int profile__load(struct store *store, struct catalog *catalog, enum profile_type type,
		  const struct profile_filter *filter, struct profile *out)
{
	struct store_selection selection = profile_filter__selection(filter);
	struct row_queue queue = { .count = 0 };
	int err;

	*out = (struct profile){
		.type = type,
		.filter = *filter,
		.catalog = catalog,
		.queue = &queue,
		.rows = TABLE(struct profile_row),
		.sources = TABLE(struct profile_source),
		.actions = TABLE(struct profile_action),
		.collectives = TABLE(struct collective_sum),
		.kernels = TABLE(struct profile_kernel),
	};
	selection.without_waits = type != PROFILE_OFFCPU && !filter->action;
	err = store__each_sum(store, &selection, add_batch, out) ?: add_queued_rows(out);
	out->queue = NULL;
	if (err)
		return err;
	table__sort(&out->sources, compare_sources);
	table__sort(&out->actions, compare_actions);
	collective_sums__sort(&out->collectives);
	table__sort(&out->kernels, compare_kernels);
	table__each(struct profile_kernel, kernel, &out->kernels)
		table__sort(&kernel->ranks, compare_ranks);
	table__each(struct profile_row, row, &out->rows) {
		out->truncated += row->stack->truncated ? row->amount.value : 0;
		out->scanned += has_scanned_frame(row->stack) ? row->amount.value : 0;
	}
	return 0;
}

void profile__clear(struct profile *profile)
{
	table__clear(&profile->rows);
	table__clear(&profile->sources);
	table__clear(&profile->actions);
	table__clear(&profile->collectives);
	table__clear(&profile->details);
	table__each(struct profile_kernel, kernel, &profile->kernels) {
		table__each(struct kernel_times, times, &kernel->ranks)
			vector__free(&times->durations);
		table__clear(&kernel->ranks);
	}
	table__clear(&profile->kernels);
}

bool profile__is_time(const struct profile *profile)
{
	return profile->type == PROFILE_OFFCPU || profile->type == PROFILE_GPU ||
	       profile->type == PROFILE_SYNC;
}

double profile__count_scale(const struct profile *profile)
{
	return profile__is_time(profile) ? 1.0 / NS_PER_US : 1;
}

int64_t profile__round(double value)
{
	return llround(fmin(value, LARGEST_VALUE));
}

int64_t profile__round_on(double value, double *carry)
{
	int64_t whole = value > 0 ? MAX(profile__round(value + *carry), 0) : 0;

	*carry += value - (double)whole;
	return whole;
}
