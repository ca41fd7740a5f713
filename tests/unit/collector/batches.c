#include "tests/unit/collector/batches.h"

#include <string.h>

#include "collector/analysis/table.h"
#include "collector/store/writer.h"
#include "common/clock.h"
#include "common/message.h"

#define EVENT_NS (10 * NS_PER_MS)

struct batch {
	Wire__Batch wire;
	Wire__Profile profile;
	Wire__Timeline timeline;
	VECTOR(void *) blocks;
	struct table strings; /* numbered as in `wire` */
};

void *batch__allocate(struct batch *batch, size_t bytes)
{
	void *block = calloc(1, bytes);

	if (!block || vector__push(&batch->blocks, block))
		abort();
	return block;
}

static void *keep(struct batch *batch, const void *data, size_t bytes)
{
	return memcpy(batch__allocate(batch, bytes), data, bytes);
}

static char *keep_text(struct batch *batch, const char *text)
{
	return keep(batch, text, strlen(text) + 1);
}

/* Appends to one of protobuf-c's repeated fields and evaluates to the new entry's index. */
#define APPEND(message, field, value)                                                              \
	({                                                                                         \
		__typeof__(*(message)->field) value_ = (value);                                    \
		(message)->field = reallocarray((message)->field, (message)->n_##field + 1,        \
						sizeof(__typeof__(value_)));                       \
		if (!(message)->field)                                                             \
			abort();                                                                   \
		(message)->field[(message)->n_##field] = value_;                                   \
		(uint32_t)(message)->n_##field++;                                                  \
	})

struct batch *batch__new(struct batch_header header)
{
	struct batch *batch = calloc(1, sizeof(*batch));
	Wire__Stack empty = WIRE__STACK__INIT;

	if (!batch)
		abort();
	wire__batch__init(&batch->wire);
	wire__profile__init(&batch->profile);
	wire__timeline__init(&batch->timeline);
	batch->wire.node = keep_text(batch, header.node ?: "node0");
	batch->wire.job = keep_text(batch, header.job ?: "job");
	batch->wire.agent_run = header.agent_run ?: 1;
	batch->wire.sequence = header.sequence ?: 1;
	batch->wire.start_ns = header.start_ns ?: BATCH_START_NS;
	batch->wire.end_ns = header.end_ns ?: batch->wire.start_ns + 10 * NS_PER_S;
	if (header.capture) {
		batch->timeline.capture = keep_text(batch, header.capture);
		batch->timeline.chunk = header.chunk;
		batch->timeline.last = header.last;
		batch->wire.timeline = &batch->timeline;
	} else {
		batch->wire.profile = &batch->profile;
	}
	batch__string(batch, "");
	APPEND(&batch->wire, stacks, keep(batch, &empty, sizeof(empty)));
	return batch;
}

void batch__free(struct batch *batch)
{
	for (size_t i = 0; i < batch->wire.n_stacks; i++)
		free(batch->wire.stacks[i]->frames);
	vector__each(block, &batch->blocks)
		free(*block);
	vector__free(&batch->blocks);
	table__clear(&batch->strings);
	free(batch->wire.strings);
	free(batch->wire.frames);
	free(batch->wire.stacks);
	free(batch->wire.processes);
	free(batch->wire.threads);
	free(batch->wire.losses);
	free(batch->profile.totals);
	free(batch->timeline.events);
	free(batch);
}

uint32_t batch__string(struct batch *batch, const char *text)
{
	const void *known = table__get(&batch->strings, text, strlen(text));

	if (!known)
		abort();
	if (table__number(known) < batch->wire.n_strings)
		return table__number(known);
	return APPEND(&batch->wire, strings, keep_text(batch, text));
}

static uint32_t add_process(struct batch *batch, const struct batch_thread *thread, uint32_t name)
{
	Wire__Process process = WIRE__PROCESS__INIT;

	for (uint32_t i = 0; i < batch->wire.n_processes; i++)
		if (batch->wire.processes[i]->pid == thread->pid)
			return i;
	process.pid = thread->pid;
	process.start_ns = BATCH_START_NS;
	process.name = name;
	process.rank = thread->rank;
	process.world_size = thread->world_size;
	process.helper = thread->helper;
	return APPEND(&batch->wire, processes, keep(batch, &process, sizeof(process)));
}

uint32_t batch__thread(struct batch *batch, struct batch_thread thread)
{
	Wire__Thread entry = WIRE__THREAD__INIT;

	entry.name = batch__string(batch, thread.name ?: "python");
	entry.process = add_process(batch, &thread, entry.name);
	entry.tid = thread.tid;
	return APPEND(&batch->wire, threads, keep(batch, &entry, sizeof(entry)));
}

static bool cut_suffix(char *text, const char *suffix)
{
	size_t length = strlen(text), cut = strlen(suffix);

	if (length < cut || strcmp(text + length - cut, suffix) != 0)
		return false;
	text[length - cut] = '\0';
	return true;
}

static uint32_t add_frame(struct batch *batch, char *text)
{
	char *place = strstr(text, " ("), *colon = strrchr(text, ':'), *at = strrchr(text, '@');
	Wire__Frame frame = WIRE__FRAME__INIT;

	frame.scanned = cut_suffix(text, "_[s]");
	if (cut_suffix(text, "_[k]")) {
		frame.kind = WIRE__FRAME_KIND__FRAME_KERNEL;
	} else if (text[0] == '[') {
		frame.kind = WIRE__FRAME_KIND__FRAME_MARK;
	} else if (place && colon && colon > place) {
		*place = *colon = '\0';
		frame.kind = WIRE__FRAME_KIND__FRAME_PYTHON;
		frame.file = batch__string(batch, place + 2);
		frame.line = (uint32_t)strtoul(colon + 1, NULL, 10);
		frame.first_line = frame.line / 10 * 10;
	}
	if (at && !strncmp(text, "unk_", 4)) {
		*at = '\0';
		frame.library = batch__string(batch, text + 4);
		frame.offset = strtoull(at + 1, NULL, 16);
	} else {
		frame.name = batch__string(batch, text);
	}
	return APPEND(&batch->wire, frames, keep(batch, &frame, sizeof(frame)));
}

/* Like strsep() at ';', with "\;" for a ';' that does not separate. */
static char *next_frame(char **rest)
{
	char *frame = *rest, *from = frame, *to = frame;

	for (; *from && *from != ';'; *to++ = *from++)
		if (from[0] == '\\' && from[1] == ';')
			from++;
	*rest = *from ? from + 1 : NULL;
	*to = '\0';
	return frame;
}

uint32_t batch__stack(struct batch *batch, const char *frames)
{
	Wire__Stack stack = WIRE__STACK__INIT;

	if (!frames || !frames[0])
		return 0;
	for (char *rest = keep_text(batch, frames); rest;) {
		char *frame = next_frame(&rest);

		if (!strcmp(frame, "[truncated]"))
			stack.truncated = true;
		else
			APPEND(&stack, frames, add_frame(batch, frame));
	}
	return APPEND(&batch->wire, stacks, keep(batch, &stack, sizeof(stack)));
}

Wire__Total *batch__total(struct batch *batch, Wire__Kind kind, uint32_t thread, const char *frames,
			  uint64_t count)
{
	Wire__Total blank = WIRE__TOTAL__INIT, *total = keep(batch, &blank, sizeof(blank));

	total->kind = kind;
	total->thread = thread;
	total->stack = batch__stack(batch, frames);
	total->count = count;
	total->weight = (double)count;
	total->seen_ns = count * EVENT_NS;
	total->duration_ns = (double)total->seen_ns;
	APPEND(&batch->profile, totals, total);
	return total;
}

Wire__Event *batch__event(struct batch *batch, Wire__Kind kind, uint32_t thread, const char *frames,
			  int64_t start_ns, uint64_t duration_ns)
{
	Wire__Event blank = WIRE__EVENT__INIT, *event = keep(batch, &blank, sizeof(blank));

	event->kind = kind;
	event->thread = thread;
	event->stack = batch__stack(batch, frames);
	event->start_ns = start_ns;
	event->duration_ns = duration_ns;
	APPEND(&batch->timeline, events, event);
	return event;
}

Wire__Loss *batch__loss(struct batch *batch, const char *name, uint64_t count)
{
	Wire__Loss blank = WIRE__LOSS__INIT, *loss = keep(batch, &blank, sizeof(blank));

	loss->name = keep_text(batch, name);
	loss->count = count;
	APPEND(&batch->wire, losses, loss);
	return loss;
}

void batch__shape(struct batch *batch, Wire__Event *event, const uint32_t grid[3],
		  const uint32_t block[3])
{
	event->n_grid = event->n_block = 3;
	event->grid = keep(batch, grid, 3 * sizeof(*grid));
	event->block = keep(batch, block, 3 * sizeof(*block));
}

Wire__Batch *batch__wire(struct batch *batch)
{
	return &batch->wire;
}

int batch__store(struct batch *batch, struct store *store)
{
	uint8_t *message = NULL;
	size_t bytes = 0;
	int err = message__encode(&batch->wire, &message, &bytes);

	if (!err)
		err = store__add(store, &batch->wire, message, bytes);
	free(message);
	batch__free(batch);
	return err;
}
