#include "agent/profiles/tables.h"

#include <errno.h>

#include "common/macros.h"
#include "common/vector.h"

#define BLOCK_BYTES ((size_t)64 * 1024)

struct table {
	void **items;
	size_t count, capacity;
};

struct tables {
	struct pool *pool;
	uint64_t offset_ns;
	struct table strings, frames, stacks, processes, threads;
	struct table blocks;
	char *free_at;
	size_t free_bytes;
	Wire__Stack empty_stack;
	bool failed;
};

static uint32_t append(struct tables *t, struct table *table, void *item)
{
	if (!item || vector__push(table, item)) {
		t->failed = true;
		return 0;
	}
	return (uint32_t)table->count - 1;
}

struct tables *tables__new(struct pool *pool, uint64_t offset_ns)
{
	struct tables *t = calloc(1, sizeof(*t));

	if (!t)
		return NULL;
	t->pool = pool;
	t->offset_ns = offset_ns;
	pool__new_round(pool);
	wire__stack__init(&t->empty_stack);
	append(t, &t->strings, "");
	append(t, &t->stacks, &t->empty_stack);
	return t;
}

void tables__free(struct tables *t)
{
	vector__each(block, &t->blocks)
		free(*block);
	vector__free(&t->blocks);
	vector__free(&t->strings);
	vector__free(&t->frames);
	vector__free(&t->stacks);
	vector__free(&t->processes);
	vector__free(&t->threads);
	free(t);
}

void *tables__allocate(struct tables *t, size_t bytes)
{
	bytes = roundup(bytes + 1, sizeof(void *));
	if (bytes > t->free_bytes) {
		char *block = malloc(MAX(bytes, BLOCK_BYTES));

		if (!block || vector__push(&t->blocks, block)) {
			free(block);
			t->failed = true;
			return NULL;
		}
		t->free_at = block;
		t->free_bytes = MAX(bytes, BLOCK_BYTES);
	}
	t->free_at += bytes;
	t->free_bytes -= bytes;
	return t->free_at - bytes;
}

/* A value's scratch word holds its index plus one. */
static uint32_t index_of(struct tables *t, struct table *table, const void *value,
			 void *(*convert)(struct tables *t, const void *value))
{
	uint32_t *known = pool__scratch(t->pool, value);

	if (!*known)
		*known = append(t, table, convert(t, value)) + 1;
	return *known - 1;
}

static void *convert_text(struct tables *t UNUSED, const void *value)
{
	return (void *)value;
}

uint32_t tables__text(struct tables *t, const char *text)
{
	return text ? index_of(t, &t->strings, text, convert_text) : 0;
}

static void *convert_frame(struct tables *t, const void *value)
{
	Wire__Frame *to = tables__allocate(t, sizeof(*to));
	const struct frame *from = value;

	if (!to)
		return NULL;
	wire__frame__init(to);
	to->kind = from->kind;
	to->name = tables__text(t, from->name);
	to->library = tables__text(t, from->library);
	to->offset = from->offset;
	to->file = tables__text(t, from->file);
	to->line = from->line;
	to->first_line = from->first_line;
	to->scanned = from->scanned;
	return to;
}

static void *convert_stack(struct tables *t, const void *value)
{
	const struct stack *from = value;
	uint32_t *frames = tables__allocate(t, from->count * sizeof(*frames));
	Wire__Stack *to = tables__allocate(t, sizeof(*to));

	if (!frames || !to)
		return NULL;
	for (uint32_t i = 0; i < from->count; i++)
		frames[i] =
			index_of(t, &t->frames, from->frames[from->count - 1 - i], convert_frame);
	wire__stack__init(to);
	to->frames = frames;
	to->n_frames = from->count;
	to->truncated = from->truncated;
	return to;
}

uint32_t tables__stack(struct tables *t, const struct stack *stack)
{
	return stack ? index_of(t, &t->stacks, stack, convert_stack) : 0;
}

static void *convert_subject(struct tables *t, const void *value)
{
	Wire__Process *to = tables__allocate(t, sizeof(*to));
	const struct subject *from = value;

	if (!to)
		return NULL;
	wire__process__init(to);
	to->pid = from->pid;
	to->start_ns = from->start_ns + t->offset_ns;
	to->name = tables__text(t, from->name);
	to->rank = from->rank;
	to->world_size = from->world_size;
	to->helper = from->helper;
	to->pod = tables__text(t, from->pod);
	to->pod_namespace = tables__text(t, from->pod_namespace);
	to->container = tables__text(t, from->container);
	return to;
}

static void *convert_thread(struct tables *t, const void *value)
{
	Wire__Thread *to = tables__allocate(t, sizeof(*to));
	const struct thread *from = value;

	if (!to)
		return NULL;
	wire__thread__init(to);
	to->process = index_of(t, &t->processes, from->subject, convert_subject);
	to->tid = from->tid;
	to->name = tables__text(t, from->name);
	return to;
}

uint32_t tables__thread(struct tables *t, const struct thread *thread)
{
	return index_of(t, &t->threads, thread, convert_thread);
}

uint64_t tables__unix_ns(const struct tables *t, uint64_t monotonic_ns)
{
	return monotonic_ns + t->offset_ns;
}

int tables__attach(struct tables *t, Wire__Batch *batch)
{
	batch->strings = (char **)t->strings.items;
	batch->n_strings = t->strings.count;
	batch->frames = (Wire__Frame **)t->frames.items;
	batch->n_frames = t->frames.count;
	batch->stacks = (Wire__Stack **)t->stacks.items;
	batch->n_stacks = t->stacks.count;
	batch->processes = (Wire__Process **)t->processes.items;
	batch->n_processes = t->processes.count;
	batch->threads = (Wire__Thread **)t->threads.items;
	batch->n_threads = t->threads.count;
	return t->failed ? -ENOMEM : 0;
}
