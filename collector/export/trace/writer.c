#include "collector/export/trace/writer.h"

#include <errno.h>
#include <math.h>

#include "common/collective.h"
#include "common/macros.h"

#define FLUSH_BYTES (64 << 10)

struct pass {
	struct trace_writer *writer;
	const void *group; /* the chunks that may share tracks; they come together */
	VECTOR(const struct timeline_thread *) threads; /* by the chunk's indexes */
};

bool trace_writer__open(struct trace_writer *writer, struct track *track, struct trace_event event)
{
	bool is_placed = event.phase == 'X' && event.end_ns > event.start_ns && !track->nests;

	if (writer->laying_out && is_placed && !writer->err)
		writer->err = trace_layout__add(&writer->layout, &track->layout, event.start_ns,
						event.end_ns);
	if (writer->laying_out)
		return false;
	if (is_placed) {
		struct placement placement = trace_layout__take(&writer->layout);

		track = trace_writer__lane(writer, track, placement.lane);
		event.turn = placement.turn;
	}
	if (writer->err)
		return false;
	if (!track->described)
		writer->format->track(&writer->file, &track->shown);
	track->described = true;
	event.track = &track->shown;
	event.stack = event.stack && event.stack->depth ? event.stack : NULL;
	writer->event = event;
	writer->format->open(&writer->file, &writer->event);
	if (event.phase == 'X' && track->rank >= 0)
		trace_writer__signed(writer, "rank", track->rank);
	else if (event.phase == 'X')
		trace_writer__json(writer, "rank", SLICE("null"));
	return true;
}

void trace_writer__flow(struct trace_writer *writer, struct trace_flow flow)
{
	if (writer->event.flow_count < TRACE_MAX_FLOWS)
		writer->event.flows[writer->event.flow_count++] = flow;
}

void trace_writer__close(struct trace_writer *writer)
{
	writer->format->close(&writer->file, &writer->event);
	if (writer->file.bytes.count >= FLUSH_BYTES && !writer->err)
		writer->err = bytes__flush(&writer->file.bytes, writer->out);
}

void trace_writer__unsigned(struct trace_writer *writer, const char *key, uint64_t value)
{
	trace_writer__value(writer, key, (struct trace_value){ VALUE_UNSIGNED, .natural = value });
}

void trace_writer__signed(struct trace_writer *writer, const char *key, int64_t value)
{
	trace_writer__value(writer, key, (struct trace_value){ VALUE_SIGNED, .integer = value });
}

void trace_writer__real(struct trace_writer *writer, const char *key, double value)
{
	if (isfinite(value))
		trace_writer__value(writer, key, (struct trace_value){ VALUE_REAL, .real = value });
}

void trace_writer__text(struct trace_writer *writer, const char *key, const char *text)
{
	if (text[0])
		trace_writer__value(writer, key, (struct trace_value){ VALUE_TEXT, .text = text });
}

void trace_writer__json(struct trace_writer *writer, const char *key, struct slice json)
{
	trace_writer__value(writer, key, (struct trace_value){ VALUE_JSON, .json = json });
}

static void settle(struct trace_writer *writer)
{
	if (writer->laying_out)
		writer->err = writer->err ?: trace_layout__settle(&writer->layout);
	else if (writer->format->settle)
		writer->format->settle(&writer->file);
}

static int enter_chunk(struct pass *pass, const struct node_clock *clock, const Wire__Batch *batch)
{
	const void *group = clock->imported ? (const void *)clock : clock->node;
	struct timeline *timeline = pass->writer->timeline;

	if (group != pass->group)
		settle(pass->writer);
	pass->group = group;
	pass->threads.count = 0;
	for (uint32_t i = 0; i < batch->n_threads; i++)
		if (vector__push(&pass->threads, timeline__thread(timeline, batch, i)))
			return -ENOMEM;
	return catalog__enter(&timeline->catalog, batch);
}

static int write_chunk(const Wire__Batch *batch, void *context)
{
	struct pass *pass = context;
	struct trace_writer *writer = pass->writer;
	const struct node_clock *clock = clocks__find(writer->timeline->clocks, batch);
	int err = clock ? enter_chunk(pass, clock, batch) : -ESTALE;

	for (size_t i = 0; i < batch->timeline->n_events && !err && !writer->err; i++) {
		const Wire__Event *event = batch->timeline->events[i];
		struct trace_item item = {
			.batch = batch,
			.event = event,
			.clock = clock,
			.thread = pass->threads.items[event->thread],
			.name = batch->strings[event->name],
			.detail = batch->strings[event->detail],
			.action = batch->strings[event->action],
		};

		if (!item.thread)
			continue;
		item.start_ns = timeline__job_ns(clock, batch, timeline__start_ns(batch, event));
		item.end_ns = timeline__job_ns(clock, batch, timeline__end_ns(batch, event));
		item.end_ns = MAX(item.end_ns, item.start_ns);
		if (!writer->laying_out) {
			item.stack = catalog__stack(&writer->timeline->catalog, event->stack);
			if (!item.stack)
				return -ENOMEM;
		}
		trace_writer__item(writer, &item);
	}
	return err ?: writer->err;
}

static int run_pass(struct trace_writer *writer, struct store *store)
{
	struct pass pass = { .writer = writer };
	int err;

	table__each(struct timeline_thread, thread, &writer->timeline->threads) {
		trace_writer__spans(writer, thread);
		settle(writer);
	}
	err = store__each_batch(store, &writer->timeline->selection, write_chunk, &pass);
	settle(writer);
	vector__free(&pass.threads);
	return err ?: writer->err;
}

static int index_launches(struct trace_writer *writer)
{
	size_t count = 0;

	writer->first_launches =
		calloc(writer->timeline->processes.values.count + 1, sizeof(size_t));
	if (!writer->first_launches)
		return -ENOMEM;
	table__each(struct timeline_process, process, &writer->timeline->processes) {
		writer->first_launches[table__number(process)] = count;
		count += process->launched.count;
	}
	writer->flows_begun = calloc(count + 1, sizeof(bool));
	return writer->flows_begun ? 0 : -ENOMEM;
}

static void clear(struct trace_writer *writer)
{
	if (writer->file.state)
		writer->format->clear(&writer->file);
	free(writer->file.state);
	trace_layout__clear(&writer->layout);
	table__each(struct track, track, &writer->tracks)
		free(track->shown.name);
	table__clear(&writer->tracks);
	table__clear(&writer->imported_threads);
	table__clear(&writer->collectives);
	free(writer->flows_begun);
	free(writer->first_launches);
	bytes__clear(&writer->file.bytes);
	bytes__clear(&writer->key);
	bytes__clear(&writer->text);
}

int trace_format__write(const struct trace_format *format, struct store *store,
			struct timeline *timeline, json_t *summary, bool one_rank, FILE *out)
{
	struct trace_writer writer = {
		.format = format,
		.file = { timeline, summary, one_rank, .state = calloc(1, format->state_bytes) },
		.timeline = timeline,
		.out = out,
		.laying_out = true,
		.tracks = TABLE(struct track),
		.imported_threads = TABLE(const struct timeline_thread *),
		.collectives = TABLE(struct collective_detail),
	};
	int err = writer.file.state ? index_launches(&writer) ?: run_pass(&writer, store) : -ENOMEM;

	if (!err) {
		writer.laying_out = false;
		format->begin(&writer.file);
		trace_writer__describe_processes(&writer);
		err = run_pass(&writer, store);
	}
	if (!err && format->end)
		format->end(&writer.file);
	err = err ?: bytes__flush(&writer.file.bytes, out);
	clear(&writer);
	return err == -EPIPE ? 0 : err; /* the caller sees that on `out`, and knows its name */
}
