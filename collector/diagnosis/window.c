#include "collector/diagnosis/window.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "collector/diagnosis/activity.h"
#include "collector/diagnosis/stack_memo.h"
#include "common/clock.h"
#include "common/durations.h"
#include "common/gauges.h"
#include "common/hash.h"
#include "common/macros.h"

#define MIN_PAUSE_NS (250 * NS_PER_MS)
#define MAX_PAUSES 2
#define PAUSE_STEPS 3
#define MAX_COMMUNICATORS 64
#define MAX_REMEMBERED_THREADS 65536
/* No honest total comes near it, and sums of its square stay finite. */
#define LARGEST_AMOUNT 1e15

/* One process of the message. */
struct member {
	struct window window;
	const Wire__Vitals *vitals;
	struct member *leader; /* the process that stands for its rank, if any does */
	double progress, samples;
	uint32_t driver_tid;
	double driver_calls;
	double present_ns; /* that its GPU windows stand for */
};

struct window_reader {
	struct codebook *book;
	struct table drivers; /* the threads that drive, where that is not the main one */

	const Wire__Batch *batch;
	struct stack_memo memo;
	struct member *members;
	double *thread_calls;
};

void window_sums__add(struct window_sums *sum, const struct window_sums *part)
{
	sum->covered_ns += part->covered_ns;
	sum->running_ns += part->running_ns;
	sum->sampled_idle_ns += part->sampled_idle_ns;
	sum->samples += part->samples;
	sum->sleeps += part->sleeps;
	sum->unplaced_ns += part->unplaced_ns;
	sum->pause_ns += part->pause_ns;
	sum->queued_ns += part->queued_ns;
	sum->writing_ns += part->writing_ns;
	sum->loader_sleep_ns += part->loader_sleep_ns;
	sum->clock_mhz += part->clock_mhz;
	sum->clock_readings += part->clock_readings;
	sum->held_readings += part->held_readings;
	sum->periods += part->periods;
	sum->throttled_periods += part->throttled_periods;
}

void window__clear(struct window *window)
{
	vector__free(&window->sites);
	vector__free(&window->kernels);
	vector__free(&window->transfers);
}

struct window_reader *window_reader__new(struct codebook *book)
{
	struct window_reader *reader = calloc(1, sizeof(*reader));

	if (reader)
		*reader = (struct window_reader){ .book = book, .drivers = TABLE(uint32_t) };
	return reader;
}

void window_reader__free(struct window_reader *reader)
{
	if (reader)
		table__clear(&reader->drivers);
	free(reader);
}

static double amount(double value)
{
	return value > 0 ? MIN(value, LARGEST_AMOUNT) : 0;
}

static struct member *member_of(const struct window_reader *reader, uint32_t thread)
{
	return &reader->members[reader->batch->threads[thread]->process];
}

/* Notes who makes progress, and which thread issues the work. */
static void survey(struct window_reader *reader, const Wire__Total *total)
{
	struct member *member = member_of(reader, total->thread);
	double *calls = &reader->thread_calls[total->thread];

	if (total->kind == WIRE__KIND__KIND_SAMPLE)
		member->samples += (double)total->count;
	if (total->kind == WIRE__KIND__KIND_STEP) {
		member->progress += amount(total->weight);
		member->window.digest.steps += amount(total->weight);
		member->window.digest.step_ns += amount(total->duration_ns);
	}
	if (total->kind != WIRE__KIND__KIND_COLLECTIVE && total->kind != WIRE__KIND__KIND_LAUNCH)
		return;
	member->progress += amount(total->weight);
	if ((stack_memo__traits(&reader->memo, total->stack) &
	     (TRAIT_PYTHON | TRAIT_AUTOGRAD_THREAD)) != TRAIT_PYTHON)
		return;
	*calls += amount(total->weight);
	if (*calls > member->driver_calls) {
		member->driver_calls = *calls;
		member->driver_tid = reader->batch->threads[total->thread]->tid;
	}
}

/* A thread that hangs issues nothing, so the one that last did is remembered. */
static int choose_driver(struct window_reader *reader, struct member *member,
			 const Wire__Process *process)
{
	const char *node = reader->batch->node;
	uint64_t key[] = { XXH3_64bits(node, strlen(node)), process->pid, process->start_ns };
	uint32_t *known = table__find(&reader->drivers, key, sizeof(key));

	if (!member->driver_tid) {
		member->driver_tid = known ? *known : process->pid;
		return 0;
	}
	if (!known && member->driver_tid == process->pid)
		return 0;
	if (reader->drivers.values.count >= MAX_REMEMBERED_THREADS)
		table__clear(&reader->drivers);
	known = table__get(&reader->drivers, key, sizeof(key));
	if (!known)
		return -ENOMEM;
	*known = member->driver_tid;
	return 0;
}

static bool is_alive(const struct member *member)
{
	return !member->vitals || member->vitals->life <= WIRE__LIFE__LIFE_STOPPED;
}

static bool has_worked(const struct member *member)
{
	return member->progress > 0 || (member->vitals && member->vitals->n_progress);
}

static bool stands_before(const struct member *a, const struct member *b)
{
	int order = COMPARE(has_worked(a), has_worked(b)) ?: COMPARE(is_alive(a), is_alive(b));

	return (order ?: COMPARE(a->samples, b->samples)) > 0;
}

static int choose_leaders(struct window_reader *reader)
{
	const Wire__Batch *batch = reader->batch;
	struct table leaders = TABLE(struct member *);
	bool has_ranks = false;
	int err = 0;

	for (size_t i = 0; i < batch->n_processes; i++)
		has_ranks |= batch->processes[i]->rank >= 0;
	for (size_t i = 0; i < batch->n_processes && !err; i++) {
		int32_t rank = MAX(batch->processes[i]->rank, -1);
		struct member **leader;

		if (has_ranks && (rank < 0 || batch->processes[i]->helper))
			continue;
		leader = table__get(&leaders, &rank, sizeof(rank));
		if (!leader)
			err = -ENOMEM;
		else if (!*leader || stands_before(&reader->members[i], *leader))
			*leader = &reader->members[i];
	}
	for (size_t i = 0; i < batch->n_processes && !err; i++) {
		int32_t rank = MAX(batch->processes[i]->rank, -1);
		struct member **leader = table__find(&leaders, &rank, sizeof(rank));

		reader->members[i].leader = leader ? *leader : NULL;
		if (leader && *leader == &reader->members[i])
			err = choose_driver(reader, *leader, batch->processes[i]);
	}
	table__clear(&leaders);
	return err;
}

static bool is_pause(const struct window *window, const Wire__Total *total)
{
	return total->weight <= MAX_PAUSES && total->duration_ns >= MIN_PAUSE_NS &&
	       total->duration_ns >= PAUSE_STEPS * digest__step_ns(&window->digest);
}

static void add_activity(struct window *window, const Wire__Total *total, enum activity activity)
{
	double ns = amount(total->duration_ns);

	if (total->kind == WIRE__KIND__KIND_RUNNABLE && !activity__is_excused(activity)) {
		window->digest.host_ns[ACTIVITY_RUNNABLE] += ns;
		window->sums.queued_ns += activity__is_wait(activity) ? ns : 0;
		return;
	}
	window->digest.host_ns[activity] += ns;
	if (total->kind == WIRE__KIND__KIND_SAMPLE) {
		window->sums.running_ns += ns;
		window->sums.samples += amount((double)total->count);
		if (activity__is_wait(activity) || activity__is_excused(activity))
			window->sums.sampled_idle_ns += ns;
	} else if (activity == ACTIVITY_DATA_LOADER) {
		window->sums.loader_sleep_ns += ns;
	} else if (activity__is_wait(activity) && is_pause(window, total)) {
		window->sums.pause_ns += ns;
	}
}

/* PyTorch runs a GPU's backward pass on a thread of its own, which stands in for the driver. */
static int add_host_time(struct window_reader *reader, struct member *member,
			 const Wire__Total *total)
{
	const Wire__Batch *batch = reader->batch;
	uint32_t traits = stack_memo__traits(&reader->memo, total->stack);
	struct window *window = &member->window;
	enum activity activity;
	int path;

	window->sums.sleeps += total->kind == WIRE__KIND__KIND_BLOCKED;
	if (traits & TRAIT_AUTOGRAD_IDLE ||
	    (!(traits & TRAIT_AUTOGRAD_THREAD) &&
	     batch->threads[total->thread]->tid != member->driver_tid))
		return 0;
	if (!(traits & (TRAIT_USER_SPACE | TRAIT_SETUP))) {
		window->sums.unplaced_ns += amount(total->duration_ns);
		return 0;
	}
	if (total->action)
		traits |= traits__of_action(batch->strings[total->action]);
	if (traits & TRAIT_FILE_WRITE)
		window->sums.writing_ns += amount(total->duration_ns);
	activity = traits__activity(traits, total->kind != WIRE__KIND__KIND_SAMPLE);
	add_activity(window, total, activity);
	if (!reader->book || total->kind == WIRE__KIND__KIND_RUNNABLE)
		return 0;
	path = stack_memo__path(&reader->memo, reader->book, total->stack, activity);
	if (path < 0)
		return path;
	return vector__push(&window->sites,
			    (struct site){ (uint32_t)path, (float)amount(total->duration_ns) });
}

static bool is_communication(const char *kernel)
{
	return !strncmp(kernel, "nccl", 4) || !strncmp(kernel, "void nccl", 9);
}

static int add_durations(struct window_reader *reader, struct window *window,
			 const Wire__Total *total)
{
	const char *kernel = reader->batch->strings[total->name];
	double count = amount((double)total->count), ns = amount((double)total->seen_ns);
	double squares = 0;
	int name;

	if (!reader->book || is_communication(kernel) || !count || !ns || !kernel[0])
		return 0;
	for (size_t i = 0; i < MIN(total->n_buckets, total->n_bucket_counts); i++) {
		uint32_t bucket = MIN(total->buckets[i], DURATION_BUCKETS - 1);
		double middle = ((double)durations__floor_ns(bucket) +
				 (double)durations__floor_ns(bucket + 1)) /
				2;
		double off = amount(middle) - ns / count;

		squares += MIN((double)total->bucket_counts[i], count) * off * off;
	}
	name = codebook__add_name(reader->book, kernel);
	if (name < 0)
		return name;
	return vector__push(&window->kernels,
			    (struct kernel_sum){ (uint32_t)name, (float)count, (float)(ns / count),
						 (float)(squares / count) });
}

static int add_transfers(struct window_reader *reader, struct window *window,
			 const Wire__Total *total)
{
	const struct communicator *communicator;
	struct transfer_sum *sum = NULL;

	if (!reader->book)
		return 0;
	communicator = codebook__communicator(reader->book, reader->batch->strings[total->detail]);
	if (!communicator)
		return -ENOMEM;
	vector__each(known, &window->transfers)
		if (known->communicator == communicator->number)
			sum = known;
	if (!sum) {
		if (window->transfers.count == MAX_COMMUNICATORS)
			return 0;
		if (vector__push(&window->transfers,
				 (struct transfer_sum){ .communicator = communicator->number }))
			return -ENOMEM;
		sum = &window->transfers.items[window->transfers.count - 1];
	}
	if (total->kind == WIRE__KIND__KIND_COLLECTIVE) {
		sum->calls += (float)amount(total->weight);
	} else {
		sum->timed += (float)amount((double)total->count);
		sum->timed_ns += (float)amount((double)total->seen_ns);
	}
	return 0;
}

static void add_gauge(struct window *window, const char *name, const Wire__Total *total)
{
	double sum = total->range ? amount(total->range->sum) : 0;

	switch (total->range ? gauge__find(name) : GAUGE_COUNT) {
	case GAUGE_UTILIZATION:
		window->digest.utilization_percent += sum;
		window->digest.utilization_readings += (double)total->count;
		break;
	case GAUGE_SM_CLOCK:
		window->sums.clock_mhz += sum;
		window->sums.clock_readings += (double)total->count;
		break;
	case GAUGE_THERMAL:
	case GAUGE_POWER_BRAKE:
	case GAUGE_HARDWARE_SLOWDOWN:
		window->sums.held_readings = MAX(window->sums.held_readings, sum);
		break;
	default:
		break;
	}
}

static int add_total(struct window_reader *reader, struct member *member, const Wire__Total *total)
{
	const char *name = reader->batch->strings[total->name];
	struct digest *digest = &member->window.digest;
	double ns = amount(total->duration_ns);

	switch (total->kind) {
	case WIRE__KIND__KIND_SAMPLE:
	case WIRE__KIND__KIND_BLOCKED:
	case WIRE__KIND__KIND_RUNNABLE:
		return add_host_time(reader, member, total);
	case WIRE__KIND__KIND_KERNEL_DURATIONS:
		return add_durations(reader, &member->window, total);
	case WIRE__KIND__KIND_COLLECTIVE:
		digest->collectives += amount(total->weight);
		return add_transfers(reader, &member->window, total);
	case WIRE__KIND__KIND_TRANSFER:
		return add_transfers(reader, &member->window, total);
	case WIRE__KIND__KIND_LAUNCH:
		digest->launches += amount(total->weight);
		break;
	case WIRE__KIND__KIND_KERNEL:
		*(is_communication(name) ? &digest->communication_ns : &digest->compute_ns) += ns;
		break;
	case WIRE__KIND__KIND_COPY:
	case WIRE__KIND__KIND_MEMSET:
		digest->copy_ns += ns;
		break;
	case WIRE__KIND__KIND_GPU_WINDOW:
		digest->traced_ns += amount((double)total->seen_ns);
		member->present_ns += ns;
		break;
	case WIRE__KIND__KIND_GAUGE:
		add_gauge(&member->window, name, total);
		break;
	default:
		break;
	}
	return 0;
}

static int by_path(const void *left, const void *right)
{
	return COMPARE(((const struct site *)left)->path, ((const struct site *)right)->path);
}

/* Many native stacks share one path. Windows are kept, so they give back the room they save. */
static void merge_sites(struct window *window)
{
	struct site *sites = window->sites.items, *smaller;
	size_t last = 0;

	if (!window->sites.count)
		return;
	qsort(sites, window->sites.count, sizeof(*sites), by_path);
	for (size_t i = 1; i < window->sites.count; i++) {
		if (sites[i].path == sites[last].path)
			sites[last].ns += sites[i].ns;
		else
			sites[++last] = sites[i];
	}
	window->sites.count = last + 1;
	smaller = reallocarray(sites, last + 1, sizeof(*sites));
	if (smaller) {
		window->sites.items = smaller;
		window->sites.capacity = last + 1;
	}
}

static void finish(const Wire__Batch *batch, const Wire__Process *process, struct member *member)
{
	uint64_t from_ns = MAX(batch->start_ns, process->start_ns), to_ns = batch->end_ns;
	const Wire__Vitals *vitals = member->vitals;
	struct window *window = &member->window;
	struct digest *digest = &window->digest;

	if (vitals && vitals->ended_ns)
		to_ns = MIN(to_ns, vitals->ended_ns);
	window->start_ns = batch->start_ns;
	window->end_ns = MAX(batch->start_ns, batch->end_ns);
	window->sums.covered_ns = (double)(window->end_ns - window->start_ns);
	digest->observed_ns = to_ns > from_ns ? (double)(to_ns - from_ns) : 0;
	if (digest->compute_ns + digest->communication_ns + digest->copy_ns > 0)
		digest->timed_ns =
			member->present_ns > 0 ? member->present_ns : digest->observed_ns;
	if (vitals && vitals->throttling) {
		window->sums.periods = (double)vitals->throttling->periods;
		window->sums.throttled_periods = (double)vitals->throttling->throttled_periods;
	}
	merge_sites(window);
}

static int read_members(struct window_reader *reader)
{
	const Wire__Profile *profile = reader->batch->profile;
	int err;

	for (size_t i = 0; i < profile->n_vitals; i++)
		member_of(reader, profile->vitals[i]->thread)->vitals = profile->vitals[i];
	for (size_t i = 0; i < profile->n_totals; i++)
		survey(reader, profile->totals[i]);
	err = choose_leaders(reader);
	for (size_t i = 0; i < profile->n_totals && !err; i++) {
		const Wire__Total *total = profile->totals[i];
		struct member *member = member_of(reader, total->thread);

		if (member->leader && total->kind == WIRE__KIND__KIND_SAMPLE)
			member->leader->window.digest.cpu_ns += amount(total->duration_ns);
		if (member->leader == member)
			err = add_total(reader, member, total);
	}
	return err;
}

int window_reader__read(struct window_reader *reader, const Wire__Batch *batch,
			window_visitor visit, void *context)
{
	int err;

	if (!batch->profile)
		return 0;
	reader->batch = batch;
	reader->members = calloc(batch->n_processes + 1, sizeof(*reader->members));
	reader->thread_calls = calloc(batch->n_threads + 1, sizeof(*reader->thread_calls));
	err = reader->members && reader->thread_calls ? stack_memo__init(&reader->memo, batch)
						      : -ENOMEM;
	err = err ?: read_members(reader);
	for (size_t i = 0; reader->members && i < batch->n_processes; i++) {
		struct member *member = &reader->members[i];
		const Wire__Process *process = batch->processes[i];
		struct window_source source = { batch, process, member->vitals,
						MAX(process->rank, -1) };

		if (!err && member->leader == member) {
			finish(batch, process, member);
			err = visit(&source, &member->window, context);
		}
		window__clear(&member->window);
	}
	stack_memo__clear(&reader->memo);
	free(reader->members);
	free(reader->thread_calls);
	return err;
}
