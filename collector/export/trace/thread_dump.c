#include "collector/export/trace/thread_dump.h"

#include <errno.h>
#include <string.h>

#include "collector/analysis/timeline.h"
#include "collector/api/values.h"
#include "collector/export/wording.h"
#include "common/macros.h"
#include "common/utf8.h"

#define MAX_LISTED_THREADS 4

struct dumped_thread {
	const char *node, *name, *state;
	const struct stack *stack;
	uint64_t time_ns;
	uint32_t pid, tid;
	int32_t rank;
	bool helper;
};

struct group {
	VECTOR(const struct dumped_thread *) threads; /* by rank */
	bool has_main_thread;                         /* of a rank's own process */
};

static int add_thread(struct thread_dump *dump, const Wire__Batch *batch, const Wire__Event *event)
{
	const Wire__Thread *wire = batch->threads[event->thread];
	const Wire__Process *process = batch->processes[wire->process];
	struct catalog *catalog = &dump->catalog;
	struct dumped_thread found, *thread;
	uint64_t key[3] = { 0, process->pid, wire->tid };

	if (dump->rank >= 0 && process->rank != dump->rank)
		return 0;
	found = (struct dumped_thread){
		.node = catalog__label(catalog, batch->node),
		.name = catalog__thread(catalog, event->thread),
		.state = catalog__label(catalog,
					event->name ? batch->strings[event->name] : "unknown"),
		.stack = catalog__nonempty(catalog, catalog__stack(catalog, event->stack)),
		.time_ns = timeline__start_ns(batch, event),
		.pid = process->pid,
		.tid = wire->tid,
		.rank = MAX(process->rank, -1),
		.helper = process->helper,
	};
	key[0] = (uintptr_t)found.node;
	thread = table__get(&dump->threads, key, sizeof(key));
	if (!thread || !found.node || !found.name || !found.state || !found.stack)
		return -ENOMEM;
	if (found.time_ns >= thread->time_ns)
		*thread = found;
	return 0;
}

static int add_chunk(const Wire__Batch *batch, void *context)
{
	struct thread_dump *dump = context;
	int err = catalog__enter(&dump->catalog, batch);

	for (size_t i = 0; !err && i < batch->timeline->n_events; i++)
		if (batch->timeline->events[i]->kind == WIRE__KIND__KIND_THREAD)
			err = add_thread(dump, batch, batch->timeline->events[i]);
	return err;
}

static int compare_threads(const void *left, const void *right)
{
	const struct dumped_thread *a = *(void *const *)left, *b = *(void *const *)right;
	int by_place = COMPARE((uint32_t)a->rank, (uint32_t)b->rank) ?: strcmp(a->node, b->node);

	return by_place ?: COMPARE(a->pid, b->pid) ?: COMPARE(a->tid, b->tid);
}

/* Main threads first, and among them the rarest stack: the rank that differs is the news. */
static int compare_groups(const void *left, const void *right)
{
	const struct group *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->has_main_thread, a->has_main_thread)
		       ?: COMPARE(a->threads.count, b->threads.count)
				  ?: COMPARE(table__number(a), table__number(b));
}

static int join_group(struct thread_dump *dump, const struct dumped_thread *thread)
{
	const void *key[] = { thread->stack, thread->state };
	struct group *group = table__get(&dump->groups, key, sizeof(key));

	if (!group)
		return -ENOMEM;
	group->has_main_thread |=
		thread->tid == thread->pid && thread->rank >= 0 && !thread->helper;
	return vector__push(&group->threads, thread);
}

int thread_dump__load(struct store *store, const struct store_selection *selection, int64_t rank,
		      struct stack_view view, struct thread_dump *out)
{
	int err;

	*out = (struct thread_dump){ *selection, rank, .threads = TABLE(struct dumped_thread),
				     .groups = TABLE(struct group) };
	catalog__init(&out->catalog, view);
	err = store__each_batch(store, selection, add_chunk, out);
	if (err)
		return err;
	table__sort(&out->threads, compare_threads);
	table__each(struct dumped_thread, thread, &out->threads)
		err = err ?: join_group(out, thread);
	table__sort(&out->groups, compare_groups);
	return err;
}

void thread_dump__clear(struct thread_dump *dump)
{
	table__each(struct group, group, &dump->groups)
		vector__free(&group->threads);
	table__clear(&dump->groups);
	table__clear(&dump->threads);
	catalog__clear(&dump->catalog);
}

/* " of ranks 0-2,5", or nothing. */
static void write_ranks(const struct group *group, FILE *out)
{
	const struct dumped_thread *const *threads = group->threads.items;
	size_t count = group->threads.count;

	while (count && threads[count - 1]->rank < 0)
		count--;
	if (count)
		fputs(threads[0]->rank == threads[count - 1]->rank ? " of rank " : " of ranks ",
		      out);
	for (size_t first = 0, last; first < count; first = last + 1) {
		for (last = first; last + 1 < count; last++)
			if (threads[last + 1]->rank - threads[last]->rank > 1)
				break;
		fprintf(out, "%s%d", first ? "," : "", threads[first]->rank);
		if (threads[last]->rank != threads[first]->rank)
			fprintf(out, "-%d", threads[last]->rank);
	}
}

static void write_group(const struct group *group, FILE *out)
{
	const struct dumped_thread *first = group->threads.items[0];
	size_t count = group->threads.count;

	fprintf(out, "\n%zu thread%s", count, count == 1 ? "" : "s");
	write_ranks(group, out);
	fprintf(out, ", %s\n", first->state);
	for (size_t i = 0; i < MIN(count, MAX_LISTED_THREADS); i++) {
		const struct dumped_thread *thread = group->threads.items[i];

		fprintf(out, "  - %s, tid %u of pid %u on %s%s\n", thread->name, thread->tid,
			thread->pid, thread->node, thread->helper ? " (helper)" : "");
	}
	if (count > MAX_LISTED_THREADS)
		fprintf(out, "  - and %zu more\n", count - MAX_LISTED_THREADS);
	for (size_t i = first->stack->depth; i--;)
		fprintf(out, "      %s\n", first->stack->frames[i]->label);
}

void thread_dump__write_text(const struct thread_dump *dump, FILE *out)
{
	struct phrase job;

	snprintf(job.text, sizeof(job.text), "%s", dump->selection.job);
	utf8__make_printable(job.text);
	fprintf(out, "Job %s: %zu threads in %zu groups, innermost frame first\n", job.text,
		dump->threads.values.count, dump->groups.values.count);
	table__each(struct group, group, &dump->groups)
		write_group(group, out);
}

static json_t *thread_json(const struct dumped_thread *thread)
{
	return json_pack("{sosbsssIsIsssI}", "rank", value__rank(thread->rank), "helper",
			 thread->helper, "node", thread->node, "pid", (json_int_t)thread->pid,
			 "tid", (json_int_t)thread->tid, "name", thread->name, "time_ns",
			 (json_int_t)thread->time_ns);
}

static json_t *group_json(const struct group *group)
{
	json_t *ranks = json_array(), *threads = json_array(), *frames = json_array(), *result;
	const struct dumped_thread *first = group->threads.items[0];
	int32_t previous = -1;
	int failed = 0;

	vector__each(thread, &group->threads) {
		if ((*thread)->rank > previous) {
			previous = (*thread)->rank;
			failed |= json_array_append_new(ranks, json_integer(previous));
		}
		failed |= json_array_append_new(threads, thread_json(*thread));
	}
	for (size_t i = 0; i < first->stack->depth; i++)
		failed |=
			json_array_append_new(frames, json_string(first->stack->frames[i]->label));
	result = json_pack("{sssososo}", "state", first->state, "ranks", ranks, "threads", threads,
			   "frames", frames);
	if (failed)
		json_decref(result);
	return failed ? NULL : result;
}

json_t *thread_dump__json(const struct thread_dump *dump)
{
	json_t *groups = json_array();

	table__each(struct group, group, &dump->groups) {
		if (json_array_append_new(groups, group_json(group))) {
			json_decref(groups);
			return NULL;
		}
	}
	return json_pack("{sissssso}", "version", THREAD_DUMP_VERSION, "job", dump->selection.job,
			 "capture", dump->selection.capture, "groups", groups);
}
