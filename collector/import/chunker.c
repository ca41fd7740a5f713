#include "collector/import/chunker.h"

#include <errno.h>
#include <sys/random.h>

#include "collector/import/import.h"
#include "common/losses.h"
#include "common/message.h"

/* With one more event of the largest size, a chunk fits a message even if it does not compress. */
#define FULL_BYTES (400 << 10)
#define ENTRY_BYTES 48 /* what an event, frame or thread takes besides its strings */
#define MAX_EVENTS (FULL_BYTES / ENTRY_BYTES + 1)
#define DETAIL_ROOM (FULL_BYTES + KINETO_MAX_DETAIL_BYTES + 1)

struct slot {
	Wire__Event event;
	uint32_t grid[3], block[3];
};

struct stack_entry {
	Wire__Stack stack;
	uint32_t *frames;
};

struct chunker {
	const char *job;
	const struct draft *draft;
	chunk_sink sink;
	void *context;
	uint64_t run;
	uint32_t chunk;
	bool failed; /* for lack of memory */

	/* Of the open chunk. Each value is the message's entry, so `values` is its table. */
	struct table frames, stacks, processes, threads;
	struct table names; /* their indexes in `strings` */
	VECTOR(char *) strings;
	size_t event_count, detail_bytes, bytes;
	Wire__Event *events[MAX_EVENTS];
	struct slot slots[MAX_EVENTS];
	char details[DETAIL_ROOM]; /* hardly ever repeat, so they are not looked up */
};

static uint32_t add_string(struct chunker *c, const char *text, size_t length)
{
	c->failed |= vector__push(&c->strings, (char *)text) != 0;
	c->bytes += length + 4;
	return (uint32_t)c->strings.count - 1;
}

static uint32_t add_name(struct chunker *c, const char *text)
{
	size_t length = text ? strlen(text) : 0;
	uint32_t *index = length ? table__get(&c->names, text, length) : NULL;

	c->failed |= length && !index;
	if (index && !*index)
		*index = add_string(c, table__key(index), length);
	return index ? *index : 0;
}

static uint32_t add_detail(struct chunker *c, const char *text)
{
	size_t length = text ? strnlen(text, KINETO_MAX_DETAIL_BYTES) : 0;
	char *copy = c->details + c->detail_bytes;

	if (!length)
		return 0;
	*(char *)mempcpy(copy, text, length) = '\0';
	c->detail_bytes += length + 1;
	return add_string(c, copy, length);
}

/* Returns the key's entry if it still has to be filled, and otherwise NULL. */
static void *enter(struct chunker *c, struct table *table, const void *key, size_t bytes,
		   uint32_t *index)
{
	size_t known = table->values.count;
	void *entry = table__get(table, key, bytes);

	c->failed |= !entry;
	*index = entry ? table__number(entry) : 0;
	if (table->values.count == known)
		return NULL;
	c->bytes += ENTRY_BYTES;
	return entry;
}

static uint32_t add_frame(struct chunker *c, const struct call_site *site)
{
	uint32_t index;
	Wire__Frame *frame = enter(c, &c->frames, &site, sizeof(void *), &index);

	if (frame) {
		wire__frame__init(frame);
		frame->kind = site->python ? WIRE__FRAME_KIND__FRAME_PYTHON
					   : WIRE__FRAME_KIND__FRAME_NATIVE;
		frame->name = add_name(c, site->name);
		frame->file = add_name(c, site->file);
		frame->line = frame->first_line = site->line;
	}
	return index;
}

static uint32_t add_stack(struct chunker *c, const struct call *call)
{
	uint32_t index;
	struct stack_entry *entry = enter(c, &c->stacks, &call, sizeof(void *), &index);

	if (!entry)
		return index;
	wire__stack__init(&entry->stack);
	if (!call)
		return index;
	entry->stack.frames = entry->frames = calloc(call->depth, sizeof(uint32_t));
	if (!entry->frames) {
		c->failed = true;
		return 0;
	}
	entry->stack.n_frames = call->depth;
	c->bytes += 2 * (size_t)call->depth;
	for (; call; call = call->parent)
		entry->frames[call->depth - 1] = add_frame(c, call->site);
	return index;
}

static uint32_t add_process(struct chunker *c, uint32_t pid)
{
	const struct draft *draft = c->draft;
	uint32_t index;
	Wire__Process *process = enter(c, &c->processes, &pid, sizeof(pid), &index);

	if (process) {
		const struct draft_task *task = table__find(&draft->processes, &pid, sizeof(pid));

		wire__process__init(process);
		process->pid = pid;
		/* The real start is unknown. This keeps ranks apart whose pids are equal. */
		process->start_ns = (uint64_t)draft->origin.rank;
		process->name = add_name(c, task && task->name ? task->name : "python");
		process->rank = draft->origin.rank;
		process->world_size = draft->world_size;
		process->helper = pid != draft->origin.pid;
	}
	return index;
}

static uint32_t add_thread(struct chunker *c, uint32_t pid, uint32_t tid)
{
	const uint32_t key[] = { pid, tid };
	uint32_t index;
	Wire__Thread *thread = enter(c, &c->threads, key, sizeof(key), &index);

	if (thread) {
		const struct draft_task *task = table__find(&c->draft->threads, key, sizeof(key));

		wire__thread__init(thread);
		thread->process = add_process(c, pid);
		thread->tid = tid;
		thread->name = add_name(c, task ? task->name : NULL);
	}
	return index;
}

static void empty(struct chunker *c)
{
	table__each(struct stack_entry, entry, &c->stacks)
		free(entry->frames);
	table__clear(&c->frames);
	table__clear(&c->stacks);
	table__clear(&c->processes);
	table__clear(&c->threads);
	table__clear(&c->names);
	c->strings.count = c->event_count = c->detail_bytes = c->bytes = 0;
}

static void begin(struct chunker *c)
{
	add_string(c, "", 0);
	add_stack(c, NULL);
}

struct chunker *chunker__open(const char *job, const struct draft *draft, chunk_sink sink,
			      void *context)
{
	struct chunker *c = calloc(1, sizeof(*c));

	if (!c)
		return NULL;
	c->job = job;
	c->draft = draft;
	c->sink = sink;
	c->context = context;
	/* Not the digest: the store may remember a run's messages after their job has expired. */
	if (getentropy(&c->run, sizeof(c->run)))
		c->run = draft->origin.digest;
	c->frames = TABLE(Wire__Frame);
	c->stacks = TABLE(struct stack_entry);
	c->processes = TABLE(Wire__Process);
	c->threads = TABLE(Wire__Thread);
	c->names = TABLE(uint32_t);
	begin(c);
	return c;
}

void chunker__free(struct chunker *chunker)
{
	if (!chunker)
		return;
	empty(chunker);
	vector__free(&chunker->strings);
	free(chunker);
}

static size_t copy_shape(const uint32_t *shape, uint32_t out[3])
{
	if (!shape || !shape[0])
		return 0;
	memcpy(out, shape, 3 * sizeof(*shape));
	return 3;
}

int chunker__add(struct chunker *chunker, const struct chunk_item *item)
{
	int err = chunker->bytes >= FULL_BYTES ? chunker__flush(chunker, false) : 0;
	struct slot *slot = &chunker->slots[chunker->event_count];
	Wire__Event *event = &slot->event;

	if (err)
		return err;
	*event = item->event;
	event->start_ns -= (int64_t)chunker->draft->origin.start_ns;
	event->thread = add_thread(chunker, item->pid, item->tid);
	event->name = add_name(chunker, item->name);
	event->detail = add_detail(chunker, item->detail);
	event->stack = item->call ? add_stack(chunker, item->call) : 0;
	event->grid = slot->grid;
	event->block = slot->block;
	event->n_grid = copy_shape(item->grid, slot->grid);
	event->n_block = copy_shape(item->block, slot->block);
	chunker->events[chunker->event_count++] = event;
	chunker->bytes += ENTRY_BYTES;
	return chunker->failed ? -ENOMEM : 0;
}

static void describe(const struct chunker *c, Wire__Batch *batch)
{
	batch->node = (char *)c->draft->origin.node;
	batch->agent_run = c->run;
	batch->sequence = c->chunk + 1;
	batch->job = (char *)c->job;
	batch->start_ns = c->draft->origin.start_ns;
	batch->end_ns = c->draft->origin.end_ns;
	batch->strings = c->strings.items;
	batch->n_strings = c->strings.count;
	batch->frames = (Wire__Frame **)c->frames.values.items;
	batch->n_frames = c->frames.values.count;
	batch->stacks = (Wire__Stack **)c->stacks.values.items;
	batch->n_stacks = c->stacks.values.count;
	batch->processes = (Wire__Process **)c->processes.values.items;
	batch->n_processes = c->processes.values.count;
	batch->threads = (Wire__Thread **)c->threads.values.items;
	batch->n_threads = c->threads.values.count;
}

int chunker__flush(struct chunker *chunker, bool last)
{
	Wire__Loss untimed = WIRE__LOSS__INIT, shortened = WIRE__LOSS__INIT;
	Wire__Loss *losses[] = { &untimed, &shortened };
	Wire__Timeline timeline = WIRE__TIMELINE__INIT;
	Wire__Batch batch = WIRE__BATCH__INIT;
	uint8_t *data = NULL;
	size_t bytes;
	int err;

	untimed.name = (char *)loss__name(LOSS_IMPORT_EVENTS_UNTIMED);
	untimed.count = chunker->draft->outcome.untimed;
	shortened.name = (char *)loss__name(LOSS_IMPORT_EVENTS_SHORTENED);
	shortened.count = chunker->draft->outcome.shortened;
	timeline.capture = IMPORT_CAPTURE;
	timeline.chunk = chunker->chunk;
	timeline.last = last;
	timeline.events = chunker->events;
	timeline.n_events = chunker->event_count;
	describe(chunker, &batch);
	batch.timeline = &timeline;
	batch.losses = losses;
	batch.n_losses = last ? ARRAY_SIZE(losses) : 0;
	err = chunker->failed ? -ENOMEM : message__encode_large(&batch, &data, &bytes);
	err = err ?: chunker->sink(chunker->context, &batch, data, bytes);
	free(data);
	chunker->chunk++;
	empty(chunker);
	begin(chunker);
	return err;
}
