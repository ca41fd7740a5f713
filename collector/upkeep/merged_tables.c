#include "collector/upkeep/merged_tables.h"

#include <errno.h>
#include <string.h>

#include "common/macros.h"

static void *get(struct merged_tables *t, struct table *table, const void *key, size_t key_bytes)
{
	size_t before = table->values.count;
	void *value = table__get(table, key, key_bytes);

	if (!value)
		t->err = -ENOMEM;
	if (table->values.count > before)
		t->bytes += key_bytes;
	return value;
}

/* The key is whether it is truncated, and then its frames. */
static uint32_t number_stack(struct merged_tables *t, Wire__Stack *stack, size_t key_bytes)
{
	uint32_t *key;

	if (!stack) {
		t->err = -ENOMEM;
		return 0;
	}
	if (!stack->base.descriptor) {
		key = (uint32_t *)table__key(stack);
		wire__stack__init(stack);
		stack->truncated = key[0] != 0;
		stack->frames = key + 1;
		stack->n_frames = key_bytes / sizeof(*key) - 1;
		t->bytes += key_bytes;
	}
	return table__number(stack);
}

int merged_tables__init(struct merged_tables *t)
{
	*t = (struct merged_tables){ .frames = TABLE(Wire__Frame),
				     .stacks = TABLE(Wire__Stack),
				     .processes = TABLE(Wire__Process),
				     .threads = TABLE(Wire__Thread) };
	get(t, &t->strings, "", 0);
	number_stack(t, table__get(&t->stacks, &(uint32_t){ 0 }, sizeof(uint32_t)),
		     sizeof(uint32_t));
	return t->err;
}

void merged_tables__clear(struct merged_tables *t)
{
	table__clear(&t->strings);
	table__clear(&t->frames);
	table__clear(&t->stacks);
	table__clear(&t->processes);
	table__clear(&t->threads);
	free(t->string_numbers);
	free(t->texts);
}

int merged_tables__enter(struct merged_tables *t, const Wire__Batch *b)
{
	size_t deepest = 0, all = 0;

	for (size_t i = 0; i < b->n_stacks; i++) {
		deepest = MAX(deepest, b->stacks[i]->n_frames + 1);
		all += b->stacks[i]->n_frames + 1;
	}
	free(t->string_numbers);
	t->batch = b;
	t->string_numbers = calloc(b->n_strings + b->n_frames + b->n_stacks + b->n_threads +
					   MIN(all, deepest * TABLE_KEYS_AT_ONCE),
				   sizeof(uint32_t));
	if (!t->string_numbers)
		return -ENOMEM;
	t->frame_numbers = t->string_numbers + b->n_strings;
	t->stack_numbers = t->frame_numbers + b->n_frames;
	t->thread_numbers = t->stack_numbers + b->n_stacks;
	t->scratch = t->thread_numbers + b->n_threads;
	return 0;
}

uint32_t merged_tables__string(struct merged_tables *t, uint32_t index)
{
	const char *text = t->batch->strings[index];
	void *value;

	if (!t->string_numbers[index]) {
		value = get(t, &t->strings, text, strlen(text));
		t->string_numbers[index] = 1 + (value ? table__number(value) : 0);
	}
	return t->string_numbers[index] - 1;
}

static uint32_t add_frame(struct merged_tables *t, const Wire__Frame *part)
{
	Wire__Frame ours = WIRE__FRAME__INIT, *frame;

	ours.kind = part->kind;
	ours.name = merged_tables__string(t, part->name);
	ours.library = merged_tables__string(t, part->library);
	ours.offset = part->offset;
	ours.file = merged_tables__string(t, part->file);
	ours.line = part->line;
	ours.first_line = part->first_line;
	ours.scanned = part->scanned;
	uint64_t key[] = { ours.kind, ours.name, ours.library,    ours.offset,
			   ours.file, ours.line, ours.first_line, ours.scanned != 0 };

	frame = get(t, &t->frames, key, sizeof(key));
	if (!frame)
		return 0;
	*frame = ours;
	return table__number(frame);
}

static struct table_key make_key(struct merged_tables *t, const Wire__Stack *part, uint32_t *key)
{
	uint32_t *numbers = t->frame_numbers;

	key[0] = part->truncated != 0;
	for (size_t i = 0; i < part->n_frames; i++) {
		uint32_t frame = part->frames[i];

		if (!numbers[frame])
			numbers[frame] = 1 + add_frame(t, t->batch->frames[frame]);
		key[i + 1] = numbers[frame] - 1;
	}
	return (struct table_key){ key, (part->n_frames + 1) * sizeof(*key) };
}

void merged_tables__stacks(struct merged_tables *t, uint32_t *indexes, size_t count)
{
	struct table_key keys[TABLE_KEYS_AT_ONCE];
	uint32_t missing[TABLE_KEYS_AT_ONCE], *room = t->scratch;
	void *stacks[TABLE_KEYS_AT_ONCE];
	size_t wanted = 0;

	for (size_t i = 0; i < count; i++) {
		if (t->stack_numbers[indexes[i]])
			continue;
		t->stack_numbers[indexes[i]] = 1; /* so that it takes room only once */
		missing[wanted] = indexes[i];
		keys[wanted] = make_key(t, t->batch->stacks[indexes[i]], room);
		room += keys[wanted++].bytes / sizeof(*room);
	}
	if (wanted)
		table__get_all(&t->stacks, keys, wanted, stacks);
	for (size_t i = 0; i < wanted; i++)
		t->stack_numbers[missing[i]] = 1 + number_stack(t, stacks[i], keys[i].bytes);
	for (size_t i = 0; i < count; i++)
		indexes[i] = t->stack_numbers[indexes[i]] - 1;
}

static uint32_t add_process(struct merged_tables *t, const Wire__Process *part)
{
	Wire__Process ours = WIRE__PROCESS__INIT, *process;

	ours.pid = part->pid;
	ours.start_ns = part->start_ns;
	ours.name = merged_tables__string(t, part->name);
	ours.rank = part->rank;
	ours.world_size = part->world_size;
	ours.helper = part->helper;
	ours.pod = merged_tables__string(t, part->pod);
	ours.pod_namespace = merged_tables__string(t, part->pod_namespace);
	ours.container = merged_tables__string(t, part->container);
	uint64_t key[] = { ours.pid,        ours.start_ns,    ours.name, (uint64_t)ours.rank,
			   ours.world_size, ours.helper != 0, ours.pod,  ours.pod_namespace,
			   ours.container };

	process = get(t, &t->processes, key, sizeof(key));
	if (!process)
		return 0;
	*process = ours;
	return table__number(process);
}

static uint32_t add_thread(struct merged_tables *t, const Wire__Thread *part)
{
	uint32_t key[] = { add_process(t, t->batch->processes[part->process]), part->tid,
			   merged_tables__string(t, part->name) };
	Wire__Thread *thread = get(t, &t->threads, key, sizeof(key));

	if (!thread)
		return 0;
	wire__thread__init(thread);
	thread->process = key[0];
	thread->tid = key[1];
	thread->name = key[2];
	return table__number(thread);
}

uint32_t merged_tables__thread(struct merged_tables *t, uint32_t index)
{
	if (!t->thread_numbers[index])
		t->thread_numbers[index] = 1 + add_thread(t, t->batch->threads[index]);
	return t->thread_numbers[index] - 1;
}

int merged_tables__export(struct merged_tables *t, Wire__Batch *b)
{
	free(t->texts);
	t->texts = calloc(t->strings.values.count, sizeof(*t->texts));
	if (!t->texts)
		return -ENOMEM;
	for (size_t i = 0; i < t->strings.values.count; i++)
		t->texts[i] = (char *)table__key(t->strings.values.items[i]);
	b->strings = t->texts;
	b->n_strings = t->strings.values.count;
	b->frames = (Wire__Frame **)t->frames.values.items;
	b->n_frames = t->frames.values.count;
	b->stacks = (Wire__Stack **)t->stacks.values.items;
	b->n_stacks = t->stacks.values.count;
	b->processes = (Wire__Process **)t->processes.values.items;
	b->n_processes = t->processes.values.count;
	b->threads = (Wire__Thread **)t->threads.values.items;
	b->n_threads = t->threads.values.count;
	return t->err;
}
